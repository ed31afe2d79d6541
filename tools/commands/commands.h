#pragma once

#include "tools/commands/support/command.h"

namespace packfs {

// In the order of the help.
const std::vector<Command>& all_commands();

// Parses the words after the program's name, and runs the command wherever it belongs. Returns the
// exit status: 0 done, 1 failed or damage found, 2 wrong usage.
int run_command_line(std::vector<std::string> words);
// The daemon's side of that.
int run_request(Daemon& daemon, const std::string& request, Caller caller, Console& console);

// One file each.
Command init_command();
Command key_command();
Command mount_command();
Command umount_command();
Command restart_command();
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
Command rm_command();
Command erase_command();
Command analyze_command();
Command import_command();
Command verify_command();
Command export_command();
Command ls_command();
Command cat_command();
Command find_command();
Command du_command();
Command copy_command();
Command locate_command();
Command job_command();
Command survey_command();
Command task_command();
Command token_command();
Command check_command();
Command repair_command();
Command upgrade_command();
Command doctor_command();
Command manual_command();

}  // namespace packfs
