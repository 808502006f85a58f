// An IDX file, as it is and then gzipped, since a changed gzip file would hardly ever pass its checksum.
#include "train/idx.hpp"

#include <zlib.h>

#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/scratch_folder.hpp"

void quern::fuzz::try_input(std::string_view input) {
    static const test::ScratchFolder folder;
    folder.write("plain", std::string(input));
    gzFile zipped = gzopen((folder / "zipped").c_str(), "wb1");
    gzwrite(zipped, input.data(), static_cast<unsigned>(input.size()));
    gzclose(zipped);

    for (const int rank : {1, 3}) {
        train::IdxArray plain, unzipped;
        attempt([&] { plain = train::read_idx(folder / "plain", rank); });
        attempt([&] { unzipped = train::read_idx(folder / "zipped", rank); });
        const bool same = plain.shape == unzipped.shape && plain.values == unzipped.values;
        demand(same || input.starts_with("\x1F\x8B"), "a file reads the same when it is gzipped");
    }
}
