# shellcheck shell=bash

# Copies what a program or library loads from the build environment into a folder.
# usage: copy_libraries FILE FOLDER
copy_libraries() {
  local library
  while read -r library; do
    [[ -e $2/${library##*/} ]] && continue
    # conda's libraries already look beside themselves.
    x86_64-conda-linux-gnu-strip --strip-unneeded -o "$2/${library##*/}" "$library"
  done < <(ldd "$1" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | grep -F "$PEERCOPY_ENV")
}
