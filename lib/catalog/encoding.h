// The bytes of the journal: numbers of 7 bits to a byte, and texts that start
// with their length.

#ifndef PEERCOPY_LIB_CATALOG_ENCODING_H_
#define PEERCOPY_LIB_CATALOG_ENCODING_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace peercopy {

class Encoder {
 public:
  explicit Encoder(std::string& bytes) : bytes_(bytes) {}

  void Number(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_.push_back(number | 0x80);
    bytes_.push_back(number);
  }
  void Text(std::string_view text) {
    Number(text.size());
    bytes_.append(text);
  }

 private:
  std::string& bytes_;
};

// Past the end it gives zeros and empty texts, and is no longer ok().
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  uint64_t Number() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const uint8_t byte = rest_.front();
      rest_.remove_prefix(1);
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    Fail();
    return 0;
  }
  std::string_view Text() {
    const uint64_t size = Number();
    if (size > rest_.size()) Fail();
    const std::string_view text = rest_.substr(0, size);
    rest_.remove_prefix(text.size());
    return text;
  }

  bool ok() const { return ok_; }
  size_t remaining() const { return rest_.size(); }

 private:
  void Fail() {
    ok_ = false;
    rest_ = {};
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_CATALOG_ENCODING_H_
