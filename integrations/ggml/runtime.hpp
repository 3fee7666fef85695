// What all parts of the plug-in share. There is one, made when it attaches and never destroyed,
// since ggml's threads may still be computing while the program exits.
#pragma once

#include <tilemul/tilemul.hpp>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "host.hpp"
#include "settings.hpp"

namespace tilemul::ggml {

struct Runtime {
  explicit Runtime(Registration& cpu) : host(cpu) {}

  Host host;
  Settings settings;
  Context context;  // its own threads only pack and unpack
};

const Runtime& runtime();

// Not through ggml's log, which most tools silence.
inline void say(const std::string& line) {
  std::fprintf(stderr, "tilemul: %s\n", line.c_str());
}

// ggml's callbacks have no way to fail, and going on would give wrong numbers.
template <class Body>
auto or_abort(const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    say(error.what());
    std::abort();
  }
}

}  // namespace tilemul::ggml
