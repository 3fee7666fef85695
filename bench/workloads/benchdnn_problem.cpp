#include "bench/workloads/benchdnn_problem.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "bench/files/normalize.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

constexpr std::size_t kMaxRank = 12;  // oneDNN's

constexpr std::array kApplied{"dt",      "cfg",   "stag",    "wtag",       "dtag",
                              "strides", "biadt", "biamask", "attrpostops"};
// Any value of these makes a product that tilemul does not compute.
constexpr std::array kRefused{"attr-scales",
                              "attr-zero-points",
                              "attr-oscale",
                              "attr-dropout",
                              "attr-precomputed-reductions",
                              "attr-rounding-mode",
                              "encoding",
                              "grouped"};

Shape parse_extents(const std::string& text) {
  Shape shape;
  for (const std::string& part : split(text, 'x')) {
    const auto [end, error] =
        std::from_chars(part.data(), part.data() + part.size(), shape.emplace_back());
    if (error == std::errc::result_out_of_range) fail("the size {} overflows", shorten(part, 40));
    if (error != std::errc{} || end != part.data() + part.size()) {
      fail("\"{}\" is not whole numbers with x between them", shorten(text, 60));
    }
  }
  if (shape.size() < 2 || shape.size() > kMaxRank) {
    fail("\"{}\" should have 2 to {} sizes", shorten(text, 60), kMaxRank);
  }
  return shape;
}

// Of the source, the weights and the result. The old --cfg runs them together: bf16bf16f32.
std::vector<std::string> types_of(const Json& options) {
  std::vector<std::string> types = split(lower_case(options.text_or("dt", "f32")), ':');
  if (const std::optional<Json> cfg = options.find("cfg"); cfg && !options.find("dt")) {
    const std::string text = lower_case(cfg->text());
    types.clear();
    for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
      end = text.find_first_not_of("0123456789", text.find_first_of("0123456789", start));
      types.push_back(text.substr(start, end - start));
    }
  }
  if (types.size() == 1) types = {types[0], types[0], types[0]};
  if (types.size() != 3) fail("--dt should give one type or three, as in bf16:bf16:f32");
  return types;
}

// A tag lists the axes from the outermost in memory to the innermost. x is those not named.
Shape strides_of_tag(const std::string& tag, const Shape& shape) {
  std::string order = tag == "any" || tag == "undef" ? "x" : tag;
  std::string axes;
  std::string unnamed;
  for (char axis = 'a'; axes.size() < shape.size(); ++axis) {
    axes += axis;
    if (order.find(axis) == kNone) unnamed += axis;
  }
  if (const std::size_t wildcard = order.find('x'); wildcard != kNone)
    order.replace(wildcard, 1, unnamed);
  if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) {
    fail<Unsupported>("the tag \"{}\" is no plain order of {} axes", shorten(tag, 40),
                      shape.size());
  }
  Shape strides(shape.size());
  std::int64_t step = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis - 'a'] = step;
    step *= std::max<std::int64_t>(shape[*axis - 'a'], 1);
  }
  return strides;
}

struct Storage {
  Shape strides;  // of the logical axes
  bool trans = false;
};

Storage storage_of(const Json& options, std::size_t operand, const Shape& shape) {
  Tensor{Type::f32, shape}.elements();  // checks that no stride overflows
  const std::vector<std::string> given = split(lower_case(options.text_or("strides", "::")), ':');
  if (given.size() != 3) options.at("strides").reject("three lists with colons between them");
  if (!given[operand].empty()) {
    const Shape strides = parse_extents(given[operand]);
    return {strides, strides.end()[-2] == 1 && strides.back() != 1};
  }
  const std::string tag =
      lower_case(options.text_or(std::array{"stag", "wtag", "dtag"}.at(operand), "any"));
  // Sizes of 1 would hide which axis is innermost.
  const bool trans = strides_of_tag(tag, Shape(shape.size(), 2)).end()[-2] == 1;
  return {strides_of_tag(tag, shape), trans};
}

void lay_out(Input& input, const Shape& shape, const Storage& storage) {
  input.shape = shape;
  input.trans = storage.trans;
  if (input.trans) std::swap(input.shape.end()[-2], input.shape.end()[-1]);
  set_strides(input, storage.strides);
}

// Bit i of a mask says that the bias has all of axis i.
void add_bias(Case& problem, const std::string& type, std::int64_t mask) {
  if (problem.bias) fail<Unsupported>("it adds two tensors to the product");
  Shape shape = problem.y.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if ((mask >> axis & 1) == 0) shape[axis] = 1;
  }
  set_bias(problem, parse_type(type), shape);
}

// The 0.5 of "sum:0.5".
float parameter_of(const std::vector<std::string>& op, float fallback) {
  return op.size() > 1 ? read_factor(Json::of_fields({{op[0], op[1]}}, 0).at(op[0])) : fallback;
}

std::optional<Activation> activation_of(const std::vector<std::string>& op) {
  const std::string name =
      op[0].starts_with("eltwise_") ? op[0].substr(op[0].find('_') + 1) : op[0];
  if (op.size() > 3) return std::nullopt;  // a fourth part scales the result
  if (name == "relu" && parameter_of(op, 0) == 0) return Activation::relu;
  if (name == "swish" && parameter_of(op, 0) == 1) return Activation::silu;
  if (name == "gelu_erf") return Activation::gelu;
  if (name == "gelu_tanh") return Activation::gelu_tanh;
  if (name == "logistic") return Activation::sigmoid;
  if (name == "tanh") return Activation::tanh;
  return std::nullopt;
}

// tilemul has a factor, a sum, and then an activation.
void read_post_ops(const std::string& chain, Case& problem) {
  for (const std::string& text : split(lower_case(chain), '+')) {
    const std::vector<std::string> op = split(text, ':');
    const bool is_first = !problem.bias && problem.activation == Activation::none;
    if (is_first && op.size() == 2 && (op[0] == "linear" || op[0] == "eltwise_linear")) {
      problem.alpha *= parameter_of(op, 1);
      continue;
    }
    const bool is_sum = op[0] == "sum" && op.size() <= 2;
    const std::optional<Activation> activation = activation_of(op);
    if (problem.activation != Activation::none || (!is_sum && !activation)) {
      fail<Unsupported>("the post-op \"{}\" is not one of tilemul's", shorten(text, 60));
    }
    problem.activation = activation.value_or(Activation::none);
    if (!is_sum) continue;
    add_bias(problem, name_of(problem.y.type), -1);
    problem.beta = parameter_of(op, 1);
    if (problem.beta == 0) problem.bias.reset();
  }
}

}  // namespace

std::optional<BenchdnnDescriptor> BenchdnnDescriptor::parse(std::string_view word) {
  const std::string lower = lower_case(word);
  const std::size_t end = std::min(lower.find('n'), lower.size());
  std::string shapes = lower.substr(0, end);
  if (shapes.ends_with('_')) shapes.pop_back();
  const std::size_t letter = shapes.find_first_not_of("0123456789");
  if (letter == 0 || letter == kNone || shapes[letter] != 'x' || shapes.find(':') == kNone) {
    return std::nullopt;
  }
  return BenchdnnDescriptor{shapes,
                            end + 1 < word.size() ? std::string(word.substr(end + 1)) : shapes};
}

bool shapes_benchdnn_problem(const std::string& option) {
  const auto matches = [&](const char* name) { return fold(name) == option; };
  return std::any_of(kApplied.begin(), kApplied.end(), matches) ||
         std::any_of(kRefused.begin(), kRefused.end(), matches);
}

Case benchdnn_case(const BenchdnnDescriptor& descriptor, const Json& options, Listing& listing) {
  // These come first, since such a problem's shapes may follow other rules.
  for (const char* option : kRefused) {
    if (options.find(option)) fail<Unsupported>("it has --{}", option);
  }
  const std::vector<std::string> types = types_of(options);
  Case problem;
  problem.a.type = parse_type(types[0]);
  problem.b.type = parse_type(types[1]);
  std::vector<Shape> shapes;
  for (const std::string& part : split(descriptor.shapes, ':'))
    shapes.push_back(parse_extents(part));
  if (shapes.size() > 3 || shapes[0].size() != shapes[1].size()) {
    fail("\"{}\" is not two or three shapes of one rank", shorten(descriptor.shapes, 80));
  }
  lay_out(problem.a, shapes[0], storage_of(options, 0, shapes[0]));
  lay_out(problem.b, shapes[1], storage_of(options, 1, shapes[1]));
  problem.y = {parse_type(types[2]), geometry_of(problem).y_shape};
  if (shapes.size() == 3 && shapes[2] != problem.y.shape) {
    fail("the result is given as {}, but is {}", to_string(shapes[2]), to_string(problem.y.shape));
  }
  Input result{problem.y, false, false, {}};
  set_strides(result, storage_of(options, 2, result.shape).strides);
  if (!result.strides.empty())
    listing.note("some entries permute or pad Y; they run with a dense, row-major Y");

  if (const std::string type = options.text_or("bia_dt", "undef"); fold(type) != "undef") {
    add_bias(problem, type, options.integer_or("bia_mask", 2));
  }
  if (const std::optional<Json> chain = options.find("attr-post-ops"))
    read_post_ops(chain->text(), problem);
  return problem;
}

}  // namespace tilemul::bench
