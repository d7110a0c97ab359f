"""Generates code from the files under proto/."""

def generate_proto(name, srcs, suffixes, flags, imports = []):
    """Runs protoc.

    Args:
      name: the target.
      srcs: the .proto files to translate.
      suffixes: what replaces ".proto" in each output's name.
      flags: protoc's output flags, with OUT for the output folder.
      imports: other .proto files that srcs import.
    """
    native.genrule(
        name = name,
        srcs = srcs + imports,
        outs = [src.removesuffix(".proto") + suffix for src in srcs for suffix in suffixes],
        cmd = " ".join([
            "$(location @conda//:bin/protoc) -Iproto",
            "--plugin=protoc-gen-grpc=$(location @conda//:bin/grpc_cpp_plugin)",
            "--plugin=protoc-gen-grpc_python=$(location @conda//:bin/grpc_python_plugin)",
        ] + [flag.replace("OUT", "$(RULEDIR)") for flag in flags] + srcs),
        tools = [
            "@conda//:bin/grpc_cpp_plugin",
            "@conda//:bin/grpc_python_plugin",
            "@conda//:bin/protoc",
        ],
    )
