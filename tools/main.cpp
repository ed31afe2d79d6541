#include "tools/commands/commands.h"

int main(int argc, char** argv) { return packfs::run_command_line({argv + 1, argv + argc}); }
