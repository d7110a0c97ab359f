// Runs a fuzz target on its seeds, and on seeded changes to them.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <string>
#include <system_error>

#include "gtest/gtest.h"
#include "lib/base/endpoint.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace peercopy::test {
namespace {

TEST(Fuzz, SeededInputsKeepTheInvariants) {
  std::set<std::string> seeds = {std::string(512, 0)};
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(
           Environment("PEERCOPY_SEEDS"), no_folder)) {
    std::ifstream file(entry.path(), std::ios::binary);
    seeds.emplace(std::istreambuf_iterator<char>(file),
                  std::istreambuf_iterator<char>());
  }
  std::mt19937_64 random(1);
  for (const std::string& seed : seeds) {
    for (int round = 0; round < 200; ++round) {
      std::string input = seed;
      for (int edits = round % 40; edits > 0 && !input.empty(); --edits) {
        input[random() % input.size()] = random() % (random() % 2 ? 8 : 256);
      }
      ASSERT_EQ(
          LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()),
                                 input.size()),
          0);
    }
  }
}

}  // namespace
}  // namespace peercopy::test
