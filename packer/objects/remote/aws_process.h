#pragma once

// A profile's credential_process. Errors repeat nothing that it prints.

#include <string>
#include <string_view>

#include "packer/objects/remote/aws_key.h"
#include "packer/objects/remote/connect.h"

namespace packfs {

// Runs it with the shell, for no longer than the patience.
Result<AwsKey> key_from_process(const std::string& command, const RemoteOptions& options);

Result<AwsKey> parse_process_output(std::string_view text);

}  // namespace packfs
