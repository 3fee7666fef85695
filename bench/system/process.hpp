// A child process that is spoken to in lines, can be paused, and never outlives its parent.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "bench/system/descriptor.hpp"

namespace tilemul::bench {

struct Command {
  std::vector<std::string> arguments;    // the first is looked up in PATH
  std::vector<std::string> environment;  // "NAME=value" sets a variable, and "NAME" removes it
};

class Process {
 public:
  // Throws std::system_error if the program cannot be run. The child is killed when the calling
  // thread ends, even if it is paused then.
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }

  // A child that has gone shows in the next read_line().
  void write_line(const std::string& line);

  // Nothing if no line comes in time, or if the output has ended.
  std::optional<std::string> read_line(double seconds);
  bool output_ended() const { return output_ended_; }

  // These reach the child's own children too.
  void pause();
  void resume();

  // Ends the child, and says how it ended and what it last wrote to its standard error.
  std::string post_mortem();

 private:
  bool await(int states, double seconds) const;
  int kill_and_reap();

  pid_t id_ = -1;
  Descriptor socket_;  // the child's standard input and output
  Descriptor errors_;
  std::string unread_;
  bool output_ended_ = false;
};

}  // namespace tilemul::bench
