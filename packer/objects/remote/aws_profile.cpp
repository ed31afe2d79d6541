#include "packer/objects/remote/aws_profile.h"

#include <algorithm>
#include <optional>

#include "base/disk.h"
#include "base/text.h"
#include "packer/objects/remote/environment.h"
#include "packer/objects/remote/url.h"

namespace packfs {
namespace {

using Sections = std::map<std::string, AwsSection>;

Result<Sections> read_sections(const std::string& path) {
  const auto text = system_disk().read_file(path);
  if (text.failed_with(ENOENT) || text.failed_with(ENOTDIR)) return Sections();
  auto sections = parse_aws_file(TRY(text));
  if (!sections) return fail(EINVAL, "{}: {}", path, sections.error().message);
  return sections;
}

// Its words, as a shell reads them, with one space between. Nothing if a quote stays open.
std::optional<std::string> unquoted(std::string_view text) {
  std::string words;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\' && quote != '\'' && text.find_first_of(" '\"", at) == at + 1) {
      words += text[++at];
    } else if (quote != 0 ? letter == quote : letter == '"' || letter == '\'') {
      quote = quote != 0 ? '\0' : letter;
    } else if (quote != 0 || (letter != ' ' && letter != '\t')) {
      words += letter;
    } else if (!words.ends_with(' ')) {
      words += ' ';
    }
  }
  return quote != 0 ? std::nullopt : std::optional(words);
}

// `profile  'a b'` is `profile a b`, but in a bare name, as the credentials file has, an apostrophe
// is a letter.
std::string section_name(std::string_view text) {
  const std::string_view kind = text.substr(0, text.find_first_of(" \t"));
  const bool quotable = kind == "profile" || kind == "services" || text.find_first_of("'\"") == 0;
  return (quotable ? unquoted(text) : std::nullopt).value_or(std::string(text));
}

// "" if requests are to go to AWS.
std::string own_endpoint(const AwsProfile::Keys& keys, const std::string& service,
                         const char* its_variable) {
  return first_of({variable(its_variable), variable("AWS_ENDPOINT_URL"),
                   keys.get(service + ".endpoint_url"), keys.get("endpoint_url")});
}

Result<std::string> endpoint_url(const std::string& own, std::string_view service,
                                 const std::string& region) {
  std::string url = first_of({own, fmt::format("https://{}.{}.amazonaws.com{}", service, region,
                                               region.starts_with("cn-") ? ".cn" : "")});
  while (url.ends_with('/')) url.pop_back();
  if ((url.starts_with("http://") || url.starts_with("https://")) && is_word(url, ":/._-[]"))
    return url;
  return fail(EINVAL,
              "the {} endpoint (AWS_ENDPOINT_URL or endpoint_url) must be like "
              "https://HOST:PORT, with no user, password or query",
              service);
}

}  // namespace

Result<Sections> parse_aws_file(std::string_view text) {
  Sections sections;
  AwsSection* section = nullptr;
  std::string outer;  // the key that more deeply indented lines belong to
  size_t outer_indent = 0;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view raw = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), raw.size() + 1));
    const std::string_view line = trim(raw);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    if (line.starts_with('[') && line.find(']') != std::string_view::npos) {
      section = &sections[section_name(trim(line.substr(1, line.find(']') - 1)))];
      outer.clear();
      continue;
    }
    const size_t indent = raw.find_first_not_of(" \t");
    const bool nested = !outer.empty() && indent > outer_indent;
    const size_t equals = line.find_first_of("=:");
    if (section == nullptr || equals == std::string_view::npos) {
      if (nested) continue;
      return fail(EINVAL, "line {} is neither [SECTION] nor KEY = VALUE within one", number);
    }
    const std::string key = lower_case(trim(line.substr(0, equals)));
    (*section)[nested ? outer + "." + key : key] = trim(line.substr(equals + 1));
    if (!nested) std::tie(outer, outer_indent) = std::pair(key, indent);
  }
  return sections;
}

std::string AwsProfile::Keys::get(const std::string& key) const {
  for (const AwsSection* section : {&credentials, &config}) {
    if (const auto found = section->find(key); found != section->end()) return found->second;
  }
  return "";
}

AwsProfile::AwsProfile()
    : name_(first_of({variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"), "default"})),
      credentials_path_(
          anchored(first_of({variable("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials"}))),
      config_path_(anchored(first_of({variable("AWS_CONFIG_FILE"), "~/.aws/config"}))) {}

Result<AwsProfile::Keys> AwsProfile::read(const std::string& profile) const {
  Sections credentials = TRY(read_sections(credentials_path_));
  Sections config = TRY(read_sections(config_path_));
  const std::string section = "profile " + profile;
  if (profile != "default" && !credentials.contains(profile) && !config.contains(section)) {
    return fail(EINVAL, "the AWS profile '{}' is in neither {} nor {}", printable(profile),
                credentials_path_, config_path_);
  }
  Keys keys{credentials[profile],
            config[profile == "default" && !config.contains(section) ? profile : section]};
  if (const std::string services = keys.get("services"); !services.empty()) {
    // Going on without it would send requests to AWS that were meant for another server.
    if (!config.contains("services " + services))
      return fail(EINVAL, "{} has no section [services {}]", config_path_, printable(services));
    keys.config.merge(config["services " + services]);
  }
  return keys;
}

Result<S3Endpoint> find_s3_endpoint(const AwsProfile& profile, const std::string& bucket) {
  const AwsProfile::Keys keys = TRY(profile.read());
  S3Endpoint found{
      .region = first_of({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"),
                          keys.get("region"), "us-east-1"}),
      .ca_bundle = anchored(first_of({variable("AWS_CA_BUNDLE"), keys.get("ca_bundle")}))};
  if (!is_word(found.region, "-_"))
    return fail(EINVAL, "'{}' is no AWS region; one is eu-west-1", printable(found.region));

  const std::string own = own_endpoint(keys, "s3", "AWS_ENDPOINT_URL_S3");
  std::string url = TRY(endpoint_url(own, "s3", found.region));

  const std::string style = lower_case(
      first_of({variable("PACKFS_S3_ADDRESSING_STYLE"), keys.get("s3.addressing_style"), "auto"}));
  if (style != "auto" && style != "path" && style != "virtual" && style != "host") {
    return fail(EINVAL, "the S3 addressing style is '{}', but must be auto, path or virtual",
                printable(style));
  }
  // AWS's certificate does not cover a bucket with a dot.
  const bool fits_host = is_word(bucket, "-") && bucket == lower_case(bucket);
  const bool in_path = style == "path" || (style == "auto" && (!own.empty() || !fits_host));
  found.bucket_url = in_path ? url + "/" + bucket : url.insert(url.find("//") + 2, bucket + ".");
  return found;
}

Result<std::string> find_sts_url(const AwsProfile& profile, const std::string& region) {
  const AwsProfile::Keys keys = TRY(profile.read());
  return endpoint_url(own_endpoint(keys, "sts", "AWS_ENDPOINT_URL_STS"), "sts", region);
}

}  // namespace packfs
