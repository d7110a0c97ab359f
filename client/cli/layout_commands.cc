// The commands about a buffer's size, and what its bytes stand for.

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "client/cli/arguments.h"
#include "client/cli/command.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::cli {
namespace {

struct Resize {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name)->required();
    AddSize(app, "SIZE", size, "Such as 4096, 64M or 1.5GiB")->required();
  }
  absl::Status Run(Session& session) const {
    return session.output.Print(
        session.client.Resize(ParseRef(name), size, session.call));
  }

  std::string name;
  uint64_t size = 0;
};

struct Trim {
  void Declare(CLI::App& app) { app.add_option("NAME", name)->required(); }
  absl::Status Run(Session& session) const {
    return session.output.Print(
        session.client.Trim(ParseRef(name), session.call));
  }

  std::string name;
};

struct Reshape {
  void Declare(CLI::App& app) {
    app.add_option("NAME", name)->required();
    layout.Declare(app)->required();
  }
  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(const std::optional<Layout> wanted, layout.Parse());
    return session.output.Print(
        session.client.Reshape(ParseRef(name), *wanted, session.call));
  }

  std::string name;
  LayoutArguments layout;
};

struct View {
  void Declare(CLI::App& app) {
    app.add_option("BASE", base)->required();
    app.add_option("NAME", spec.name)->required();
    AddRange(app, spec.range);
    layout.Declare(app);
    app.add_option("--tensor", spec.tensor,
                   "Instead: this tensor of BASE's set")
        ->type_name("NAME");
  }
  absl::Status Run(Session& session) {
    spec.base = ParseRef(base);
    ASSIGN_OR_RETURN(spec.layout, layout.Parse());
    return session.output.Print(session.client.CreateView(spec, session.call));
  }

  std::string base;
  ViewSpec spec;
  LayoutArguments layout;
};

struct Tensors {
  void Declare(CLI::App& app) { app.add_option("NAME", name)->required(); }
  absl::Status Run(Session& session) const {
    ASSIGN_OR_RETURN(const TensorSet set,
                     session.client.GetTensors(ParseRef(name), session.call));
    Json list = Json::array();
    std::vector<Row> rows = {{"TENSOR", "OFFSET", "LAYOUT"}};
    for (const TensorInfo& tensor : set.tensors) {
      Json& entry = list.emplace_back(ToJson(tensor.layout));
      entry.update({{"name", tensor.name}, {"offset", tensor.offset}});
      rows.push_back({absl::Utf8SafeCHexEscape(tensor.name),
                      absl::StrCat(tensor.offset),
                      FormatLayout(tensor.layout)});
    }
    std::string text = Table(rows);
    for (const auto& [key, value] : set.labels) {
      absl::StrAppend(&text, "\nlabel ", Quote(key), " = ", Quote(value));
    }
    session.output.Print({{"tensors", list}, {"labels", set.labels}}, text);
    return absl::OkStatus();
  }

  std::string name;
};

struct Multiply {
  void Declare(CLI::App& app) {
    app.add_option("A", a)->required();
    app.add_option("B", b)->required();
    app.add_option("C", c)->required();
    app.add_option("--alpha", spec.alpha, "By default, 1");
    app.add_option("--beta", spec.beta, "By default, 0");
    app.add_flag("--transpose-a", spec.transpose_a, "Use the transpose of A");
    app.add_flag("--transpose-b", spec.transpose_b, "Use the transpose of B");
  }
  absl::Status Run(Session& session) {
    spec.a = ParseRef(a);
    spec.b = ParseRef(b);
    spec.c = ParseRef(c);
    ASSIGN_OR_RETURN(const double seconds,
                     session.client.Multiply(spec, session.call));
    session.output.Print({{"seconds", seconds}}, "");
    return absl::OkStatus();
  }

  std::string a;
  std::string b;
  std::string c;
  MultiplySpec spec;
};

}  // namespace

void AddLayoutCommands(CLI::App& app, Commands& commands) {
  commands.Add<Resize>(
      app, "resize",
      "Change a buffer's size, keeping its bytes and adding zeros");
  commands.Add<Trim>(app, "trim", "Give back a buffer's spare capacity");
  commands.Add<Reshape>(
      app, "reshape",
      "Set a buffer's element type and shape, and resize it to fit");
  commands.Add<View>(app, "view", "Name a part of a buffer");
  commands.Add<Tensors>(app, "tensors", "List the tensors and labels of a set");
  commands.Add<Multiply>(app, "multiply", "Compute C = alpha A B + beta C");
}

}  // namespace peercopy::cli
