"""Runs clang-tidy on each C++ source as a cached build action."""

load("@conda//:prefix.bzl", "PREFIX")

def _clang_tidy(target, ctx):
    if CcInfo not in target or target.label.workspace_name:
        return []
    context = cc_common.merge_compilation_contexts(compilation_contexts = [
        dep[CcInfo].compilation_context
        for dep in [target] + getattr(ctx.rule.attr, "implementation_deps", [])
    ])
    flags = ctx.actions.args()
    flags.add_all(["-std=c++20", "-DNDEBUG", "-Wall", "-Wthread-safety", "--target=x86_64-conda-linux-gnu"])
    flags.add("--gcc-toolchain=" + PREFIX)
    flags.add("--sysroot={}/x86_64-conda-linux-gnu/sysroot".format(PREFIX))
    flags.add_all(context.defines, format_each = "-D%s")
    flags.add_all(context.quote_includes, before_each = "-iquote")
    flags.add_all(context.includes, before_each = "-I")
    flags.add_all(context.system_includes, before_each = "-isystem")

    stamps = []
    for source in getattr(ctx.rule.files, "srcs", []):
        if not source.is_source or source.extension != "cc":
            continue
        stamp = ctx.actions.declare_file("{}.{}.tidy".format(target.label.name, source.basename))
        ctx.actions.run_shell(
            command = '"$1" --quiet "$2" -- "${@:4}" >"$3" 2>&1 || { cat "$3"; exit 1; }',
            arguments = [ctx.file._tool.path, source.path, stamp.path, flags],
            inputs = depset([source, ctx.file._config, ctx.file._tool], transitive = [context.headers]),
            outputs = [stamp],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy,
    attrs = {
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_tool": attr.label(default = "@conda//:bin/clang-tidy", allow_single_file = True),
    },
)
