// Operator files: the bench.json and test.json of Hugging Face's webgpu-kernels.
#include <algorithm>
#include <array>
#include <cmath>

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"
#include "bench/workloads/expression.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

std::vector<float> read_values(const Json& data, const Json& document) {
  Json list = data.at("values");
  if (list.is_object()) {
    constexpr std::string_view kPrefix = "#/fixtureArrays/";
    const Json target = list.at("$ref");
    if (!target.text().starts_with(kPrefix)) target.reject("#/fixtureArrays/NAME");
    list = document.at("fixtureArrays").at(target.text().substr(kPrefix.size()));
  }
  std::vector<float> values;
  for (const Json& value : list.items()) values.push_back(static_cast<float>(value.number()));
  return values;
}

Fill read_data(const Json& data, std::int64_t elements, const Json& document) {
  const std::string kind = fold(data.at("kind").text());
  if (kind == "constant") return Cycle{{static_cast<float>(data.at("value").number())}};
  if (kind == "linspace") return Linspace{data.at("start").number(), data.at("end").number()};
  if (kind == "fillfloat32") {
    return Waves{data.at("sinStep").number(),    data.at("cosStep").number(),
                 data.number_or("scale", 1),     data.number_or("offset", 0),
                 data.integer_or("nanStart", 0), data.integer_or("nanCount", 0)};
  }
  if (kind != "values" && kind != "cycle") {
    fail<Unsupported>("the kind of data \"{}\" is unknown", data.at("kind").text());
  }
  Cycle cycle{read_values(data, document)};
  if (kind == "values" && std::ssize(cycle.values) != elements) {
    data.at("values").reject(fmt::format("{} values, not {}", elements, cycle.values.size()));
  }
  if (cycle.values.empty() && elements != 0) data.at("values").reject("at least one value");
  return cycle;
}

// `input` comes with the default seed of its operand.
void read_input(const Json& tensor, const Json& document, Input& input) {
  input.type = parse_type(tensor.at("dtype").text());
  input.shape = read_shape(tensor.at("shape"));
  if (const std::optional<Json> data = tensor.find("data")) {
    input.fill = read_data(*data, input.elements(), document);
    return;
  }
  const Normal fallback = std::get<Normal>(input.fill);
  const auto seed = static_cast<std::uint64_t>(
      tensor.integer_or("seed", static_cast<std::int64_t>(fallback.seed)));
  const std::string dist = tensor.text_or("dist", "normal");
  if (fold(dist) == "normal") {
    input.fill = Normal{seed, tensor.number_or("scale", fallback.scale)};
  } else if (fold(dist) == "uniform") {
    input.fill = Uniform{seed, tensor.number_or("scale", 1)};
  } else {
    fail<Unsupported>("the distribution \"{}\" is unknown", dist);
  }
}

// An attribute that we passed over could change the result, so it stops the case.
void read_attributes(const Json& attrs, Case& problem) {
  for (const auto& [key, value] : attrs.members()) {
    const std::string name = fold(key);
    if (name == "alpha") {
      problem.alpha = read_factor(value);
    } else if (name == "transa") {
      problem.a.trans = value.flag();
    } else if (name == "transb") {
      problem.b.trans = value.flag();
    } else if (name == "transbatcha") {
      problem.a.trans_batch = value.flag();
    } else if (name == "transbatchb") {
      problem.b.trans_batch = value.flag();
    } else if (name == "beta") {
      problem.beta = read_factor(value);
    } else if (name == "activation") {
      problem.activation = parse_activation(value.text());
    } else {
      fail<Unsupported>("the attribute \"{}\" is not one that tilemul has", key);
    }
  }
}

void read_output(const Json& entry, Case& problem, Variables& variables) {
  problem.y = {problem.a.type, geometry_of(problem).y_shape};
  const std::optional<Json> outputs = entry.find("outputs");
  if (!outputs) return;
  for (const auto& [name, tensor] : outputs->members()) {
    if (const std::optional<Json> dtype = tensor.find("dtype")) {
      problem.y.type = parse_type(dtype->text());
    }
    const std::optional<Json> shape = tensor.find("shape");
    if (shape && read_shape(*shape) != problem.y.shape) {
      shape->reject(to_string(problem.y.shape) + ", the shape of the product");
    }
    variables["shapes." + name] = problem.y.shape;
  }
}

void read_vars(const Json& vars, Variables& variables) {
  for (const auto& [name, value] : vars.members()) {
    if (value.is_object()) continue;
    if (value.is_array()) {
      variables["args." + name] = read_shape(value);
    } else {
      variables["args." + name] = value.text();
    }
  }
}

// The first metric of a kind that we know.
std::optional<Metric> read_metric(const Json& entry, Variables& variables) {
  const std::optional<Json> bench = entry.find("bench");
  const std::optional<Json> metrics = bench ? bench->find("metrics") : std::nullopt;
  if (!metrics) return std::nullopt;
  if (const std::optional<Json> vars = entry.find("vars")) read_vars(*vars, variables);
  for (const Json& metric : metrics->items()) {
    const std::string type = fold(metric.at("type").text());
    if (type != "gflops" && type != "bandwidth") continue;
    const Json value = metric.at("value");
    const double per_call = evaluate(value.text(), variables);
    if (!std::isfinite(per_call) || per_call < 0) value.reject("finite and not negative");
    return Metric{type == "gflops" ? Metric::Unit::flops : Metric::Unit::bytes, per_call};
  }
  return std::nullopt;
}

Case read_operator(const Json& entry, const Json& document) {
  if (entry.flag_or("expectError", false)) fail<Unsupported>("it tests an error");
  Case problem;
  Variables variables;
  const Json inputs = entry.at("inputs");
  const bool fast_gelu = !inputs.find("A") && inputs.find("X") && inputs.find("W");
  const auto [a, b, bias] = fast_gelu ? std::array{"x", "w", "bias"} : std::array{"a", "b", "c"};
  for (const auto& [name, tensor] : inputs.members()) {
    if (fold(name) != a && fold(name) != b && fold(name) != bias) {
      fail<Unsupported>("the input \"{}\" is not one of a product's", name);
    }
    variables["shapes." + name] = read_shape(tensor.at("shape"));
  }
  read_input(inputs.at(fast_gelu ? "X" : "A"), document, problem.a);
  read_input(inputs.at(fast_gelu ? "W" : "B"), document, problem.b);
  if (fast_gelu) problem.activation = Activation::gelu_tanh;
  if (const std::optional<Json> attrs = entry.find("attrs")) read_attributes(*attrs, problem);
  read_output(entry, problem, variables);
  if (const std::optional<Json> tensor = inputs.find(bias); tensor && problem.beta != 0) {
    set_bias(problem, problem.y.type, read_shape(tensor->at("shape")));
    read_input(*tensor, document, problem.bias.value());
  }
  problem.tag = entry.text_or("preset", "");
  problem.metric = read_metric(entry, variables);
  return problem;
}

}  // namespace

bool read_operator_file(const Json& document, Listing& listing) {
  const bool has_cases = document.is_object() && document.find("cases");
  const std::vector<Json> entries =
      has_cases ? document.at("cases").items() : one_or_many(document, {"inputs"});
  listing.add_named(entries, [&](const Json& entry) { return read_operator(entry, document); });
  return has_cases || !entries.empty();
}

}  // namespace tilemul::bench
