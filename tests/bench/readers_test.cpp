#include <gmock/gmock.h>

#include <random>

#include "bench/errors.hpp"
#include "bench/workloads/expression.hpp"
#include "bench/workloads/workload.hpp"

namespace tilemul::bench {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const std::string kDashboard = R"([
  {"name": "up", "kernelType": "gemm", "tag": "toy",
   "problem": {"M": 2, "N": 3, "K": 5, "tA": "N", "tB": "T", "dtype": "bf16"}}
]
)";

const std::string kLayers = R"({"defaults": {"dtype": "mxfp4", "K": 1024, "quantize_a": "int8"},
"layers": [
  {"name": "gate", "M": 1, "N": 512, "layout": "AITER", "cold": true, "tag": "toy"},
  {"name": "head", "M": 2, "N": 3, "K": 5, "dtype": "f16", "scored": false,
   "tolerance": {"absolute": 0.5, "relative": 0.25}}
]})";

const std::string kOperator = R"json({"fixtureArrays": {"six": [1, 2, 3, 4, "NaN", -Infinity]},
"cases": [
  {"name": "scores", "attrs": {"alpha": 0.5, "transB": 2, "transBatchA": 1}, "vars": {"K": 7},
   "inputs": {"A": {"shape": [3, 2, 7], "dtype": "float16", "dist": "normal", "seed": 9, "scale": 2},
              "B": {"shape": [2, 5, 7], "dtype": "float16"}},
   "outputs": {"Y": {"shape": [2, 3, 5], "dtype": "float32", "dist": "empty"}},
   "bench": {"metrics": [{"type": "bandwidth", "value": "numel(shapes.Y) * args.K"}]}},
  {"name": "vector",
   "inputs": {"a": {"shape": [2], "dtype": "float32", "data": {"kind": "constant", "value": 3}},
              "b": {"shape": [2, 3], "dtype": "float32",
                    "data": {"kind": "values", "values": {"$ref": "#/fixtureArrays/six"}}}}}
]})json";

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  EXPECT_THAT(text, HasSubstr(from));
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string refusal_of_text(const std::string& text) {
  try {
    parse_workload("file.txt", text);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Readers, OperatorFile) {
  const Workload workload = parse_workload("file", kOperator);
  ASSERT_EQ(workload.cases.size(), 2);
  const Case& scores = workload.cases[0];
  EXPECT_EQ(scores.name, "scores");
  EXPECT_EQ(scores.alpha, 0.5F);
  EXPECT_TRUE(scores.a.trans_batch && scores.b.trans && !scores.a.trans && !scores.b.trans_batch);
  EXPECT_EQ(scores.a.type, Type::f16);
  EXPECT_EQ(scores.y.type, Type::f32);
  EXPECT_EQ(std::get<Normal>(scores.a.fill).seed, 9);
  EXPECT_EQ(std::get<Normal>(scores.a.fill).scale, 2);
  EXPECT_EQ(metric_of(scores).unit, Metric::Unit::bytes);
  EXPECT_EQ(metric_of(scores).per_call, 30 * 7);

  const Case& vector = workload.cases[1];
  EXPECT_THAT(vector.y.shape, ElementsAre(3));
  EXPECT_THAT(std::get<Cycle>(vector.a.fill).values, ElementsAre(3));
  EXPECT_THAT(std::get<Cycle>(vector.b.fill).values,
              ElementsAre(1, 2, 3, 4, testing::IsNan(), -INFINITY));
}

TEST(Readers, DashboardListInItsVariants) {
  const Workload workload = parse_workload("file", R"([
    {"problem": {"M": 2, "N": 3, "K": 5, "transpose": "TN", "dtype": "Float_16"}},
    {"dtype": "f16", "problem": {"M": 2, "N": 3, "K": 5, "tA": "N", "tB": "T",
     "operand_element_type": "bf16", "result_element_type": "f32", "runtime_dim": null}}])");
  ASSERT_EQ(workload.cases.size(), 2);
  EXPECT_EQ(workload.cases[0].name, "entry 1");
  EXPECT_EQ(workload.cases[0].y.type, Type::f16);
  EXPECT_THAT(workload.cases[0].a.shape, ElementsAre(5, 2));
  EXPECT_THAT(workload.cases[0].b.shape, ElementsAre(5, 3));
  EXPECT_THAT(workload.cases[1].b.shape, ElementsAre(3, 5));
  EXPECT_EQ(workload.cases[1].a.type, Type::bf16);
  EXPECT_EQ(workload.cases[1].y.type, Type::f32);
}

TEST(Readers, DashboardMxfp4QuantisesABf16A) {
  const std::string text = replaced(kDashboard, "bf16", "mxfp4");
  const Case problem = parse_workload("file", replaced(text, "5", "64")).cases.at(0);
  EXPECT_EQ(problem.b.layout, Layout::standard);
  EXPECT_EQ(problem.quantize_a, Quantization::mxfp4);
  EXPECT_TRUE(problem.a.type == Type::bf16 && problem.y.type == Type::bf16);
  EXPECT_EQ(parse_workload("file", text).skipped.at(0).reason, "K is 5, no multiple of 32");
  EXPECT_THAT(parse_workload("file", replaced(text, "\"T\"", "\"N\"")).skipped.at(0).reason,
              HasSubstr("must be NT"));
}

TEST(Readers, LayerListFallsBackOnItsDefaults) {
  const Workload workload = parse_workload("file", kLayers);
  const Case& gate = workload.cases.at(0);
  EXPECT_THAT(gate.b.shape, ElementsAre(512, 1024));
  EXPECT_EQ(gate.b.layout, Layout::aiter);
  EXPECT_EQ(gate.quantize_a, Quantization::int8);
  EXPECT_TRUE(gate.cold && gate.scored && gate.tag == "toy" && !gate.tolerance);

  const Case& head = workload.cases.at(1);
  EXPECT_THAT(head.b.shape, ElementsAre(3, 5));
  EXPECT_EQ(head.quantize_a, Quantization::none);
  EXPECT_TRUE(head.b.type == Type::f16 && head.b.trans && !head.b.is_quantized() && !head.scored);
  EXPECT_THAT(head.tolerance, testing::Optional(testing::FieldsAre(0.5, 0.25)));
}

TEST(Readers, KernelIndexRecordNamesItsProblem) {
  const std::string record = R"({"run": {"kind": "BenchmarkRun", "metadata": {"name": "mine"},
    "spec": {"sourceNative": {"externalId": "host/eager/level1/17_Transposed.py"}}}})";
  const Case problem = parse_workload("file", record).cases.at(0);
  EXPECT_EQ(problem.name, "mine");
  EXPECT_THAT(problem.y.shape, ElementsAre(2048, 4096));
  EXPECT_TRUE(problem.b.trans);
  EXPECT_EQ(parse_workload("file", replaced(record, "level1", "level2")).skipped.size(), 1);
}

TEST(Readers, NameWhatTheyCannotRun) {
  const auto reason = [](const std::string& text) {
    const SkippedEntry entry = parse_workload("file", text).skipped.at(0);
    return entry.name + ": " + entry.reason;
  };
  EXPECT_EQ(reason(replaced(kDashboard, "gemm", "conv")),
            "up: the kernel type \"conv\" is not gemm");
  EXPECT_THAT(reason(replaced(kDashboard, "bf16", "f8")), HasSubstr("up: the type \"f8\""));
  EXPECT_THAT(reason(replaced(kOperator, "transB\"", "axis\"")), HasSubstr("\"axis\""));
  EXPECT_THAT(reason(replaced(kOperator, "\"B\":", "\"Z\": {}, \"B\":")), HasSubstr("input \"Z\""));
}

TEST(Readers, TakeFilesAsPeopleSaveThem) {
  std::string little_endian = "\xFF\xFE";
  std::string big_endian = "\xFE\xFF";
  for (const char letter : kDashboard) {
    little_endian += {letter, '\0'};
    big_endian += {'\0', letter};
  }
  for (const std::string& text : {
           "\xEF\xBB\xBF" + kDashboard,
           little_endian,
           big_endian,
           replaced(kDashboard, "toy", "caf\xE9"),
           replaced(kDashboard, "\n", "\r\n"),
           "A title\r" + replaced(kDashboard, "\n", "\r"),
           "| " + replaced(kDashboard, "\n", " |\n| ") + "\n|\n",
           "[draft] My shapes\n\nshapes.json\n" + kDashboard,
           "```json\n" + kDashboard + "```\n",
           replaced(kDashboard, "}}", ",}, /* the last */ }, // of them"),
           replaced(kDashboard, "\"up\"", "\xC2\xA0\xE2\x80\x9Cup\xE2\x80\x9D"),
           replaced(replaced(kDashboard, "\"M\": 2", "\"m\": \" 2\""), "5", "5.0"),
           replaced(replaced(kDashboard, "kernelType", "kernel_type"), "\"T\"", "\"t\""),
       }) {
    SCOPED_TRACE(text);
    const Case problem = parse_workload("file", text).cases.at(0);
    EXPECT_EQ(problem.name, "up");
    EXPECT_THAT(problem.a.shape, ElementsAre(2, 5));
    EXPECT_THAT(problem.b.shape, ElementsAre(3, 5));
  }
}

TEST(Readers, SayWhenLettersAreNotUtf8) {
  const Workload workload = parse_workload("file", replaced(kDashboard, "toy", "caf\xE9"));
  EXPECT_EQ(workload.cases.at(0).tag, "caf\uFFFD");
  EXPECT_THAT(workload.notes, ElementsAre(HasSubstr("save it as UTF-8")));
}

TEST(Readers, LeaveTheInsideOfStringsAlone) {
  const std::string text = replaced(kDashboard, "up", R"(a,] // \" | #)");
  EXPECT_EQ(parse_workload("file", text).cases.at(0).name, "a,] // \" | #");
}

TEST(Readers, RefusalsGiveFilePlaceAndCause) {
  const std::vector<std::pair<std::string, std::string>> refusals{
      {" \n", "the file is empty"},
      {"M,N\n", "not a format"},
      {"[1, 2]", "not a format"},
      {"\x7F"
       "ELF\0\0\0"s,
       "not text"},
      {"title\n\n" + replaced(kDashboard, "\"N\": 3,", "\"N\": 3"), "line 5: not valid JSON"},
      {kDashboard + kDashboard, "line 5: not valid JSON"},
      {std::string(100000, '['), "deeper than 64"},
      {replaced(kDashboard, "\"N\": 3", "\"M\": 3"), "the key \"M\" twice"},
      {replaced(kDashboard, "\"K\": 5,", ""), "entry 1 (up): problem.K is missing"},
      {replaced(kDashboard, "5", "5.5"), "problem.K is 5.5, but should be a whole number"},
      {replaced(kDashboard, "5", "\"5.000\""), "should be a whole number"},
      {replaced(kDashboard, "5", "-5"), "negative size"},
      {replaced(kDashboard, "5", "4611686018427387904"), "overflows"},
      {replaced(kDashboard, "5", "1e30"), "fits in 64 bits"},
      {replaced(kDashboard, "\"T\"", "\"X\""), "problem.tB is \"X\", but should be N or T"},
      {replaced(kOperator, "[2, 5, 7]", "[2, 5, 8]"), "the inner sizes are 7 and 8"},
      {replaced(kOperator, "[2, 5, 7]", "[4, 5, 7]"), "batches of 2 and 4"},
      {replaced(kOperator, "[2, 5, 7]", "[5, 7]"), "transBatch needs equal ranks"},
      {replaced(kOperator, "[2, 3, 5]", "[3, 2, 5]"), "should be [2, 3, 5]"},
      {replaced(kOperator, "[2],", "[],"), "entry 2 (vector): A has rank 0"},
      {replaced(kOperator, "[2, 3],", "[2, 4],"), "8 values, not 6"},
      {replaced(kOperator, "args.K", "args.Q"), "args.Q is not defined"},
      {replaced(kLayers, "\"M\": 1,", ""), "entry 1 (gate): M is missing"},
      {replaced(kLayers, "quantize_a", "quantise_a"), "no setting \"quantise_a\""},
      {replaced(kLayers, "1024", "1000"), "a multiple of 32, but it is 1000"},
      {replaced(kLayers, "512", "520"), "they are 520 and 1024"},
      {replaced(kLayers, "512", "16"), "to be kept out of the caches"},
      {replaced(kLayers, "int8", "int4"), "\"int4\" is not none, int8, mxfp4 or auto"},
      {replaced(kLayers, "0.25", "NaN"), "should be finite and not negative"},
  };
  for (const auto& [text, cause] : refusals) {
    EXPECT_THAT(refusal_of_text(text), AllOf(testing::StartsWith("file.txt: "), HasSubstr(cause)));
  }
}

TEST(Readers, DamagedFilesAreReadOrRefused) {
  std::mt19937 random(1);
  const std::string_view symbols = "{}[]\",:|/*\\-.0 9(\n\xE2\xFF";
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text = trial % 2 == 0 ? kOperator : kDashboard;
    text[random() % text.size()] = symbols[random() % symbols.size()];
    if (trial % 5 == 0) text.resize(random() % text.size());
    refused += refusal_of_text(text) == "accepted" ? 0 : 1;  // any other exception fails the test
  }
  EXPECT_THAT(refused, AllOf(testing::Gt(1000), testing::Lt(3000)));
}

TEST(Readers, ShapeOption) {
  const Case problem = shape_case("2x3X5", "bf16", true);
  EXPECT_THAT(problem.a.shape, ElementsAre(2, 5));
  EXPECT_THAT(problem.b.shape, ElementsAre(3, 5));
  for (const char* shape : {"", "2x3", "2x3x", "2x3x5x7", "2x-3x5", "2.5x3x5",
                            "99999999999999999999x1x1", "4294967296x4294967296x0"}) {
    EXPECT_THROW(shape_case(shape, "f32", false), InputError) << shape;
  }
  EXPECT_THROW(shape_case("2x3x5", "f64", false), InputError);
}

TEST(Expression, Evaluates) {
  const Variables variables{
      {"args.K", 7.0}, {"args.dtype", "float16"}, {"shapes.A", Shape{2, 3, 5}}};
  EXPECT_EQ(evaluate("2 + 3 * 4", variables), 14);
  EXPECT_EQ(evaluate("(2 + 3) * -4", variables), -20);
  EXPECT_EQ(evaluate("10 - 4 - 3 + 24 / 4 / 2", variables), 6);
  EXPECT_EQ(evaluate("1.5e3*args.K", variables), 10500);
  EXPECT_EQ(evaluate("numel(shapes.A) + rank(shapes.A)", variables), 33);
  EXPECT_EQ(evaluate("10 * dim(shapes.A, 0) + dim(shapes.A, -1)", variables), 25);
  EXPECT_EQ(evaluate("10 * dtypeBytes(args.dtype) + dtypeBytes('float32')", variables), 24);
}

TEST(Expression, NamesItsFault) {
  const Variables variables{{"shapes.A", Shape{2, 3}}};
  const std::vector<std::pair<std::string, std::string>> faults{
      {"2 *", "ends too early"},         {"(2", "expected \")\""},
      {"2 3", "unexpected \"3\""},       {"1 / 0", "division by zero"},
      {"shapes.A + 1", "not a shape"},   {"numel(3)", "expected a shape"},
      {"dim(shapes.A, 2)", "no axis 2"}, {"sqrt(4)", "no function sqrt"},
      {std::string(9999, '('), "deeper"}};
  for (const auto& fault : faults) {
    EXPECT_THAT([&] { evaluate(fault.first, variables); },
                ThrowsMessage<InputError>(HasSubstr(fault.second)));
  }
}

}  // namespace
}  // namespace tilemul::bench
