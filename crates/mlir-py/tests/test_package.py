import pkgutil
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import mlir


@pytest.mark.skipif(not shutil.which("nm"), reason="needs binutils")
def test_the_library_exports_the_c_api_and_nothing_of_llvm():
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", mlir.get_c_api_path()]
    exported = set(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    )
    assert {"mlirOperationWalk", "mlirExecutionEngineCreate", "mlirGPUObjectAttrGet"} <= exported
    assert [name for name in exported if not name.startswith(("mlir", "PyInit"))] == []
    assert [name for name in exported if name.startswith("mlirCore")] == []


def test_building_ir_does_not_import_numpy(run_python):
    script = "import sys, mlir.dialects.scf, mlir.passmanager; print('numpy' in sys.modules)"
    assert run_python(script) == "False\n"


def test_the_manuals_examples_run():
    root = Path(__file__).parents[3]
    manual = (root / "README.md").read_text() + (root / "docs" / "python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, flags=re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})


def test_no_module_exports_what_it_only_imports():
    for info in pkgutil.walk_packages(mlir.__path__, "mlir."):
        if "._" not in info.name:
            names = {}
            exec(f"from {info.name} import *", names)
            homes = {name: getattr(item, "__module__", "mlir") for name, item in names.items()}
            strangers = ("typing", "collections", "dataclasses", "mlir.dialects._ods_common")
            assert [name for name, home in homes.items() if home.startswith(strangers)] == []
            assert "ir" not in names
