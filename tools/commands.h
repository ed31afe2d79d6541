#pragma once

#include "tools/command.h"

namespace packfs {

inline constexpr std::string_view kProgramSummary =
    "A directory for millions of small files, kept in a few large containers";

// In the order of the help.
const std::vector<Command>& all_commands();

// Runs a command wherever it belongs, reports its failure, and returns the exit status.
int run_command(const Arguments& arguments, Console& console);
// The daemon's side of that.
int run_request(Daemon& daemon, const std::string& request, Caller caller, Console& console);

// One file each.
Command mount_command();
Command umount_command();
Command status_command();
Command flush_command();
Command config_command();
Command compact_command();
Command clean_command();
Command log_command();
Command snapshot_command();
Command changes_command();
Command restore_command();
Command expire_command();
Command analyze_command();
Command import_command();
Command verify_command();
Command export_command();
Command ls_command();
Command cat_command();
Command copy_command();
Command locate_command();
Command check_command();
Command repair_command();
Command doctor_command();
Command manual_command();

}  // namespace packfs
