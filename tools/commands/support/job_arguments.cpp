#include "tools/commands/support/job_arguments.h"

#include "packer/interchange/stream.h"
#include "packer/objects/remote/connect.h"

namespace packfs {

Result<JobId> job_from(const Arguments& arguments) {
  const auto job = parse_number(trim(arguments.get("JOB")), 16);
  if (job) return *job;
  return fail(kWrongUsage, "JOB is the id that 'packfs job begin' gave, not '{}'",
              printable(arguments.get("JOB")));
}

Result<uint64_t> count_from(const Arguments& arguments, std::string_view option, uint64_t usual) {
  if (!arguments.has(option)) return usual;
  const uint64_t count = parse_number(arguments.get(option)).value_or(0);
  if (count > 0) return count;
  return fail(kWrongUsage, "{} takes a number above 0, not '{}'", option,
              printable(arguments.get(option)));
}

Result<std::string> source_url_from(const Arguments& arguments) {
  if (is_url(arguments.get("SOURCE"))) return as_usage(canonical_url(arguments.get("SOURCE")));
  return fail(kWrongUsage, "a job reads from S3 or HDFS; pack '{}' with 'packfs import'",
              printable(arguments.get("SOURCE")));
}

Result<std::vector<std::string>> read_hex_lines(Console& console) {
  Meter meter({.max_expansion = 0}, 0);
  FileStream input(console.input(), std::nullopt, meter);
  input.interrupted = [&] { return console.interrupted(); };
  const std::string text = TRY(input.take_up_to(kGiB));
  if (!TRY(input.at_end())) return fail(EFBIG, "standard input has over {}", format_size(kGiB));
  std::vector<std::string> lines;
  for (const std::string_view line : lines_of(text)) {
    if (!trim(line).empty()) lines.push_back(TRY(from_hex(trim(line))));
  }
  return lines;
}

}  // namespace packfs
