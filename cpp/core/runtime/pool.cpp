#include "core/runtime/pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <new>
#include <vector>

#ifdef RK_SANITIZE
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

namespace rk {
namespace {

// The pool deals in whole huge pages, since advice on a part of one would split it for good.
constexpr std::size_t kPage = 2 << 20;

#if defined(__linux__) && defined(MADV_FREE)
bool offer_to_system(char* start, std::size_t bytes) { return !madvise(start, bytes, MADV_FREE); }
bool discard(char* start, std::size_t bytes) { return !madvise(start, bytes, MADV_DONTNEED); }
void ask_for_huge_pages(char* start, std::size_t bytes) { madvise(start, bytes, MADV_HUGEPAGE); }
bool move_page(char* from, char* to) {
  return mremap(from, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to;
}
#else
bool offer_to_system(char*, std::size_t) { return false; }
bool discard(char*, std::size_t) { return false; }
void ask_for_huge_pages(char*, std::size_t) {}
bool move_page(char*, char*) { return false; }
#endif

std::size_t limit = 0;
// The kept pages, in order of address. Never destroyed: results may outlive static destructors.
std::vector<char*>& kept = *new std::vector<char*>;

std::size_t pages_for(std::size_t bytes) { return (bytes + kPage - 1) / kPage; }

std::size_t to_next_page(const void* at) { return -reinterpret_cast<std::uintptr_t>(at) % kPage; }

void unmap(char* start, std::size_t bytes) {
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  if (bytes > 0) munmap(start, bytes);
}

char* map_fresh(std::size_t pages) {
  const std::size_t bytes = pages * kPage;
  void* const mapped =
      mmap(nullptr, bytes + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    if (kept.empty()) throw std::bad_alloc();
    release_kept();  // addresses may have been rationed since they were kept
    return map_fresh(pages);
  }
  const std::size_t lead = to_next_page(mapped);
  char* const start = static_cast<char*>(mapped) + lead;
  unmap(start - lead, lead);
  unmap(start + bytes, kPage - lead);
  ask_for_huge_pages(start, bytes);
  return start;
}

// Kept pages that lie side by side, or null.
char* take_run(std::size_t pages) {
  for (std::size_t first = 0; first + pages <= kept.size(); ++first) {
    char* const start = kept[first];
    if (kept[first + pages - 1] != start + (pages - 1) * kPage) continue;
    kept.erase(kept.begin() + first, kept.begin() + first + pages);
    return start;
  }
  return nullptr;
}

// New addresses, to which as many kept pages are moved as there are. That copies nothing.
char* assemble(std::size_t pages) {
  char* const start = map_fresh(pages);
  const auto first = kept.end() - std::min(pages, kept.size());
  for (auto page = first; page != kept.end(); ++page) {
    ASAN_UNPOISON_MEMORY_REGION(*page, kPage);
    if (!move_page(*page, start + (page - first) * kPage)) unmap(*page, kPage);
  }
  kept.erase(first, kept.end());
  return start;
}

// Keeps what the limit allows, and unmaps the rest.
void give_back(char* start, std::size_t pages) {
  std::size_t count = std::min(pages, limit / kPage - kept.size());
  if (!offer_to_system(start, count * kPage)) count = 0;  // as for locked memory
  unmap(start + count * kPage, (pages - count) * kPage);
  ASAN_POISON_MEMORY_REGION(start, count * kPage);
  const auto place = kept.insert(std::lower_bound(kept.begin(), kept.end(), start), count, start);
  for (std::size_t page = 0; page < count; ++page) place[page] += page * kPage;
}

}  // namespace

void set_pool_limit(std::size_t bytes) {
  release_kept();
  kept.reserve(bytes / kPage);                      // so that a destructor never allocates
  limit = offer_to_system(nullptr, 0) ? bytes : 0;  // an unknown advice fails even on no bytes
}

std::size_t pool_limit() { return limit; }

std::size_t kept_bytes() { return kept.size() * kPage; }

void release_kept() {
  for (char* const page : kept) unmap(page, kPage);
  kept.clear();
}

void clear_sparsely(char* start, std::size_t bytes) {
  const std::size_t lead = std::min(bytes, to_next_page(start));
  std::size_t whole = (bytes - lead) / kPage * kPage;
  if (whole > 0 && !discard(start + lead, whole)) whole = 0;
  std::memset(start, 0, lead);
  std::memset(start + lead + whole, 0, bytes - lead - whole);
}

Block::Block(std::size_t bytes) : size_(bytes), is_fresh_(kept.empty()) {
  const std::size_t pages = pages_for(bytes);
  data_ = take_run(pages);
  if (!data_) data_ = assemble(pages);
  ASAN_UNPOISON_MEMORY_REGION(data_, bytes);
  ASAN_POISON_MEMORY_REGION(data_ + bytes, pages * kPage - bytes);
}

Block::~Block() { give_back(data_, pages_for(size_)); }

}  // namespace rk
