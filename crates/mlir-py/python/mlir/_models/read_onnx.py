"""A script that reads an ONNX model from its input, and writes it in the torch dialect.

Unlike `iree-import-onnx`, it keeps the nodes' names, which profiles and errors show.
"""

import sys

#: The importer converts few of the ops of earlier operator sets.
OLDEST_OPSET = 17


def main(folder: str) -> None:
    import onnx
    from iree.compiler.extras import onnx_importer
    from iree.compiler.ir import Context

    model = onnx.load_from_string(sys.stdin.buffer.read())
    if any(not ops.domain and ops.version < OLDEST_OPSET for ops in model.opset_import):
        model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    onnx.load_external_data_for_model(model, folder)
    model.graph.name = "main"
    for node in model.graph.node:
        node.name = node.name or "".join(node.output[:1])
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context=Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    module.write_bytecode(sys.stdout.buffer)


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except Exception as error:
        sys.exit(f"error: {' '.join(str(error).split())}")
