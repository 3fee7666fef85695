#include "bench/sweep/series_products.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace tilemul::bench {
namespace {

// Short, so that a whole round meets the machine at one speed.
constexpr double kTurnSeconds = 400e-6;

// The first call wakes the threads, and some caches keep only what is read twice.
constexpr std::int64_t kFewestWarmups = 2;

Case case_at(const Series& series, std::size_t point) {
  return gemm_case("", series.type, series.at(point), series.arrangement == Arrangement::trans_a,
                   series.arrangement == Arrangement::nk);
}

View view_of(const Tensor& tensor, const SharedBuffer& memory) {
  return {memory.bytes().data(), static_cast<DType>(tensor.type), tensor.shape};
}

}  // namespace

SeriesProducts::SeriesProducts(const Context& context, const Series& series)
    : context_(context),
      operands_(case_at(series, series.sizes.size() - 1), context.num_threads()),
      options_{.trans_a = series.arrangement == Arrangement::trans_a,
               .trans_b = series.arrangement == Arrangement::nk} {
  products_.reserve(series.sizes.size());
  for (std::size_t point = 0; point < series.sizes.size(); ++point) {
    const Case problem = case_at(series, point);
    View b = view_of(problem.b, operands_.b);
    if (series.arrangement == Arrangement::packed) {
      if (packed_.empty() || series.axis != SweptAxis::m) packed_.push_back(pack(context_, b));
      b = packed_.back();
    }
    products_.push_back({view_of(problem.a, operands_.a), b, view_of(problem.y, operands_.y)});
  }
}

double SeriesProducts::time_calls(const Product& product, std::int64_t calls) const {
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t call = 0; call < calls; ++call) {
    matmul(context_, product.a, product.b, product.y, options_);
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return elapsed.count() / static_cast<double>(calls);
}

double SeriesProducts::time(std::size_t point) {
  Product& product = products_.at(point);
  if (product.latest == 0) product.latest = time_calls(product, kFewestWarmups);
  const std::int64_t calls = std::llround(std::clamp(kTurnSeconds / product.latest, 1.0, 1e4));
  time_calls(product, std::max(kFewestWarmups, calls / 4));
  return product.latest = time_calls(product, calls);
}

std::string SeriesProducts::kernel(std::size_t point) const {
  const Product& product = products_.at(point);
  const std::string text = explain(context_, product.a, product.b, product.y, options_);
  return text.substr(0, text.find('\n'));
}

}  // namespace tilemul::bench
