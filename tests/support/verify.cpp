// Prints 1 or 0 for each path on standard input: whether FlatBuffers' verifier accepts the
// FlatGraph, and the annex if the file has one.

#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "annex_generated.h"
#include "graph_generated.h"

static bool Verify(const std::vector<uint8_t>& file) {
  flatbuffers::Verifier graph(file.data(), file.size());
  if (!sd::graph::VerifyFlatGraphBuffer(graph)) return false;
  if (file.size() < 48 || std::memcmp(&file[4], "SDGR", 4) != 0) return true;
  const auto offset = flatbuffers::ReadScalar<uint64_t>(&file[16]);
  if (offset >= file.size()) return false;
  flatbuffers::Verifier annex(&file[offset], file.size() - offset);
  return sd::annex::VerifyAnnexBuffer(annex);
}

int main() {
  for (std::string path; std::getline(std::cin, path);) {
    std::ifstream stream(path, std::ios::binary);
    std::cout << Verify({std::istreambuf_iterator<char>(stream), {}}) << '\n';
  }
}
