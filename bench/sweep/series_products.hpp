// The products of one series, ready to be called through the public interface. All use the start
// of the same three buffers, so none is favoured by where its pages happen to lie.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <tilemul/tilemul.hpp>

#include "bench/operands/operands.hpp"
#include "bench/sweep/series.hpp"

namespace tilemul::bench {

class SeriesProducts {
 public:
  SeriesProducts(const Context& context, const Series& series);

  // One short turn, in seconds per call.
  double time(std::size_t point);

  std::string kernel(std::size_t point) const;

 private:
  struct Product {
    View a;
    View b;
    View y;
    double latest = 0;  // seconds per call
  };

  double time_calls(const Product& product, std::int64_t calls) const;

  Context context_;
  Operands operands_;
  MatmulOptions options_;
  std::vector<Packed> packed_;
  std::vector<Product> products_;
};

}  // namespace tilemul::bench
