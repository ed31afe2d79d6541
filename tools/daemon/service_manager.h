#pragma once

#include <string_view>

namespace packfs {

// Tells systemd a state, such as "READY=1", if it has asked to be told (see sd_notify(3)).
void notify_service_manager(std::string_view state);

}  // namespace packfs
