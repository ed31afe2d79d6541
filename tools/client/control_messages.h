#pragma once

// What passes over a control socket.

#include <optional>

#include "base/descriptor.h"

namespace packfs::control {

// A message is one of these, a 4-byte length, and that many bytes. The request's letter is the
// protocol's version.
enum class Kind : char {
  kRequest = '1',
  kOutput = 'o',
  kComplaint = 'e',
  kProgress = 'p',
  kPosition = 'r',
  kInput = 'i',  // the answer is one byte that carries the descriptor
  kExit = 'x'
};
struct Message {
  Kind kind;
  std::string body;
};

// These tell of any failure as of a peer that has gone: by false, or by giving nothing.
bool send_message(int socket, Kind kind, std::string_view body);
std::optional<Message> receive_message(int socket, uint64_t most_bytes);
void send_descriptor(int socket, int fd);
Descriptor receive_descriptor(int socket);

}  // namespace packfs::control
