import pkgutil
import re
import subprocess
from pathlib import Path

import mlir


def test_the_library_exports_the_c_api_and_nothing_of_llvm():
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", mlir.get_c_api_path()]
    exported = set(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    )
    assert {"mlirOperationWalk", "mlirExecutionEngineCreate", "mlirGPUObjectAttrGet"} <= exported
    assert [name for name in exported if not name.startswith(("mlir", "PyInit", "__jit"))] == []
    assert [name for name in exported if name.startswith("mlirCore")] == []


def test_the_library_needs_no_symbol_that_was_new_in_debian_12():
    command = ["nm", "--dynamic", "--undefined-only", mlir.get_c_api_path()]
    needed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "malloc@" in needed
    assert "arc4random" not in needed and "condition_variable4wait" not in needed


def test_building_ir_does_not_import_numpy(run_python):
    script = "import sys, mlir.dialects.scf, mlir.passmanager; print('numpy' in sys.modules)"
    assert run_python(script) == "False\n"


def test_the_manuals_examples_run():
    root = Path(__file__).parents[3]
    pages = ["getting-started", "inputs", "python", "python-kernels", "saving", "shipping"]
    pages = ["README.md", *(f"docs/{page}.md" for page in pages)]
    manual = "".join((root / page).read_text() for page in pages)
    examples = re.findall(r"```python\n(.*?)```", manual, flags=re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})


def test_no_module_exports_its_own_helpers():
    for info in pkgutil.walk_packages(mlir.__path__, "mlir."):
        if "._" not in info.name:
            names = {}
            exec(f"from {info.name} import *", names)
            assert not names.keys() & {"ir", "Callable", "Loc", "dataclass", "value_list"}


def test_a_dialects_star_import_brings_what_upstreams_does():
    names = {}
    exec("from mlir.dialects.pdl import *", names)
    assert names["Location"] is mlir.ir.Location and "Optional" in names
    assert names["OperationType"].type_name == "pdl.operation"
