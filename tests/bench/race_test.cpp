// Races against mock peers. Limits on time are far away, except for a peer that never answers.
#include <gmock/gmock.h>

#include "bench/commands/commands.hpp"
#include "bench/race/roster.hpp"
#include "bench/race/tilemul_product.hpp"
#include "command_path.hpp"

namespace tilemul::bench {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const Conditions kConditions{.threads = 2};
const Rules kRules{.rounds = 3, .turn_seconds = 1e-4, .slow_seconds = 60, .stall_seconds = 60};

Peer honest() {
  return {roster(command_path(), {}, kConditions).front(), kConditions};
}

Peer mock(std::vector<std::string> arguments, double patience = 60) {
  arguments.insert(arguments.begin(), TILEMUL_MOCK_PEER);
  return {{"mock", {arguments, {}}}, kConditions, patience};
}

template <class... Peers>
std::vector<Peer> field_of(Peers... peers) {
  std::vector<Peer> field;
  (field.push_back(std::move(peers)), ...);
  return field;
}

Case small_case() {
  return gemm_case("small", Type::f16, {5, 19, 33}, false, true);
}

CaseResult run(std::vector<Peer>& field, const Rules& rules = kRules,
               const Case& problem = small_case()) {
  return race(problem, field, *platform_of(Context()), kConditions, rules,
              [](const std::string&) {});
}

// The faulty peer's outcome, once the contenders on both sides of it are seen to finish.
std::string outcome_of(Peer faulty) {
  std::vector<Peer> field = field_of(honest(), std::move(faulty), honest());
  const CaseResult result = run(field);
  EXPECT_EQ(result.own().seconds.size(), 3);
  EXPECT_EQ(result.outcomes.at(2).seconds.size(), 3);
  const Outcome& outcome = result.outcomes[1];
  EXPECT_EQ(outcome.seconds.size(), outcome.status == Status::ok ? 3 : 0);
  return name_of(outcome.status) + (": " + outcome.detail);
}

TEST(Race, TimesEveryContenderInEveryRoundUnderTheCeilings) {
  std::vector<Peer> field = field_of(honest(), mock({}));
  const CaseResult result = run(field);
  for (const Outcome& outcome : result.outcomes) {
    EXPECT_EQ(outcome.status, Status::ok) << outcome.detail;
    EXPECT_THAT(outcome.error, AllOf(testing::Gt(0), testing::Lt(1e-3)));
    EXPECT_NE(outcome.kernel, "");
    ASSERT_EQ(outcome.seconds.size(), 3);
    EXPECT_GE(result.peak_flops, flops_of(result.problem) / outcome.seconds[0]);
  }
  EXPECT_GT(result.extra_memory, 0);
  EXPECT_THAT(field[1].version(), testing::StartsWith(version()));
}

TEST(Race, ReportsAMissingPeer) {
  EXPECT_THAT(outcome_of({{"absent", {{"/no/such/program"}, {}}}, kConditions}),
              testing::StartsWith("missing: cannot run /no/such/program"));
  EXPECT_EQ(outcome_of(mock({"lack", "hello"})), "missing: no such library");
}

TEST(Race, ReportsACrashAtAnyStage) {
  for (const char* op : {"hello", "prepare", "run"}) {
    EXPECT_EQ(outcome_of(mock({"crash", op})), "crashed: signal 9 (Killed): last words") << op;
  }
  EXPECT_EQ(outcome_of(mock({"exit", "run", "3"})), "crashed: exit status 3");
  EXPECT_EQ(outcome_of(mock({"crash", "release"})), "ok: ");
}

TEST(Race, ReportsRefusalsAndNonsense) {
  EXPECT_EQ(outcome_of(mock({"decline", "prepare"})), "not run: not today");
  EXPECT_EQ(outcome_of(mock({"raise"})), "failed: out of luck");
  EXPECT_THAT(outcome_of(mock({"babble"})), HasSubstr("failed: bad reply \"Loading library...\""));
  EXPECT_THAT(outcome_of(mock({"instant"})), HasSubstr("seconds is 0, but should be above zero"));
}

TEST(Race, ReportsAWrongResultEvenIfOnlyLaterCallsGiveIt) {
  EXPECT_THAT(outcome_of(mock({"miscount"})), HasSubstr("WRONG: Y[4, 18] is"));
  EXPECT_THAT(outcome_of(mock({"miscount", "run", "3"})), HasSubstr("WRONG: Y[4, 18] is"));
}

TEST(Race, APeerCannotLiveOnAnothersResult) {
  EXPECT_EQ(outcome_of(mock({"idle"})), "WRONG: Y[0, 0] was not written");
  EXPECT_EQ(outcome_of(mock({"idle", "run", "3"})), "WRONG: Y[0, 0] was not written");
}

TEST(Race, DropsAHopelesslySlowPeer) {
  EXPECT_THAT(outcome_of(mock({"slow"})), HasSubstr("too slow: 1000000 s a call"));
}

TEST(Race, KillsAPeerThatHangsAndStartsItAgainForTheNextCase) {
  EXPECT_EQ(outcome_of(mock({"hang", "hello"}, 0.1)), "hung: no answer in 0.1 s");

  Rules impatient = kRules;
  impatient.slow_seconds = impatient.first_call_seconds = 0.05;
  std::vector<Peer> field = field_of(honest(), mock({"hang"}));
  for (int repeat = 0; repeat < 2; ++repeat) {
    const CaseResult result = run(field, impatient);
    EXPECT_EQ(result.own().status, Status::ok);
    EXPECT_EQ(result.outcomes.at(1).status, Status::too_slow);
    EXPECT_THAT(result.outcomes.at(1).detail, HasSubstr("may have hung"));
  }
}

TEST(Race, APeerThatKeepsHangingIsLeftOut) {
  const Operands operands(small_case(), 1);
  Peer peer = mock({"hang"});
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_FALSE(peer.retirement());
    peer.prepare(small_case(), operands);
    EXPECT_THROW(peer.run({}, 0.05), Dropout);
  }
  EXPECT_EQ(peer.retirement().value().status, Status::hung);
  EXPECT_THROW(peer.start(), Dropout);
}

TEST(Race, APeerThatCrashedRunsTheNextCase) {
  std::vector<Peer> field = field_of(honest(), mock({"crash", "prepare", "2"}));
  EXPECT_EQ(run(field).outcomes.at(1).status, Status::ok);
  EXPECT_EQ(run(field).outcomes.at(1).status, Status::crashed);
  EXPECT_EQ(run(field).outcomes.at(1).status, Status::ok);
}

TEST(Race, OnlyTilemulsOwnFaultsFailTheRun) {
  const auto exit_status = [](std::vector<Peer> field) {
    const Workload workload{"suite", {small_case(), small_case()}, {}};
    return race_workloads({workload}, std::move(field), *platform_of(Context()), kConditions,
                          kRules);
  };
  EXPECT_EQ(exit_status(field_of(honest(), mock({"miscount"}), mock({"lack", "hello"}))), 0);
  EXPECT_EQ(exit_status(field_of(mock({"miscount", "run", "3"}), honest())), kExitFailed);
  EXPECT_EQ(exit_status(field_of(mock({"crash", "prepare", "2"}))), kExitFailed);
}

Case int8_case() {
  Case problem = layer_case("int8", "mxfp4", {5, 19, 96});
  problem.quantize_a = Quantization::int8;
  return problem;
}

TEST(Race, APeerIsHeldToTheQuantizationThatItDeclares) {
  std::vector<Peer> field = field_of(honest(), mock({"spare", "prepare"}),
                                     mock({"cheat", "prepare"}), mock({"miscount"}));
  const CaseResult result = run(field, kRules, int8_case());
  ASSERT_EQ(result.own().status, Status::ok) << result.own().detail;
  EXPECT_EQ(result.outcomes.at(1).status, Status::ok);
  EXPECT_EQ(result.outcomes.at(2).status, Status::wrong);
  EXPECT_EQ(result.outcomes.at(3).status, Status::wrong);
}

TEST(Race, TilemulIsHeldToTheModeThatWasAskedFor) {
  std::vector<Peer> field = field_of(mock({"spare", "prepare"}));
  EXPECT_EQ(run(field, kRules, int8_case()).own().status, Status::wrong);
}

TEST(Race, ColdWeightsAreEqualCopiesThatFillTheirShareOfMemory) {
  const Case problem = int8_case();
  const std::int64_t bytes = problem.b.bytes();
  const Operands operands(problem, 2, 2 * bytes + 1);
  ASSERT_EQ(operands.b_copies.count, 3);
  const std::span memory = operands.b.bytes();
  for (int copy = 1; copy < 3; ++copy) {
    EXPECT_TRUE(std::ranges::equal(memory.first(bytes),
                                   memory.subspan(copy * operands.b_copies.stride, bytes)));
  }
}

TEST(Race, EachCallTakesTheNextCopyOfB) {
  Case problem = gemm_case("", Type::f32, {1, 1, 1}, false, true);
  problem.a.fill = Cycle{{1}};
  const Operands operands(problem, 1, 12);
  for (int copy = 0; copy < 3; ++copy) {
    formats::store(Type::f32, &operands.b.bytes()[copy * operands.b_copies.stride], copy);
  }
  for (const bool packed : {false, true}) {
    const Task task = parse_task(Json::parse(prepare_request(problem, operands, packed)));
    const auto platform = platform_of(Context());
    TilemulProduct product(*platform, task, Weights::as_given);
    for (int call = 0; call < 5; ++call) {
      product.time({});
      EXPECT_EQ(formats::load(Type::f32, operands.y.bytes().data()), call % 3);
    }
  }
}

TEST(Race, TurnsRotateAndReverse) {
  EXPECT_THAT(turn_order(3, 0), ElementsAre(0, 1, 2));
  EXPECT_THAT(turn_order(3, 1), ElementsAre(2, 1, 0));
  EXPECT_THAT(turn_order(3, 2), ElementsAre(1, 2, 0));
  EXPECT_THAT(turn_order(3, 5), ElementsAre(1, 0, 2));
}

}  // namespace
}  // namespace tilemul::bench
