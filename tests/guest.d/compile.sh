# Runs the compilers of an arm64 guest on the host, as cross compilers.
#
# In the guest each compiler is the script ask, which leaves a job in the folder that both share: a command and a copy
# of its folder. The guest's $TMPDIR has a name that is reserved on the host too, so the copy is unpacked under the same
# path, and the paths in arguments and in debug information hold on both sides. A command may read the host's other
# files, but of the guest's own it sees only its folder, and only what it writes there goes back.

# offer NAME PROGRAM ARGUMENT...: gives the guest a command, if the host has the program.
offer() {
  local name=$1 program
  program=$(command -v "$2") || return 0
  shift 2
  printf '#!/bin/bash\nexec %s "$@"\n' "${program@Q} ${*@Q}" >"$work/compilers/$name"
  chmod +x "$work/compilers/$name"
  ln -s "$helpers/ask" "$work/bin/$name"
}

offer_compilers() {
  local target=aarch64-linux-gnu name
  mkdir "$work"/{bin,compilers,linkers,exchange/jobs}
  for name in lld ld.lld mold ld.mold; do
    offer $name $name
    ln -s "../compilers/$name" "$work/linkers/"
  done
  local flags=(--sysroot="$userland" -B "$work/linkers")
  for name in gcc g++; do offer $name $target-$name "${flags[@]}"; done
  offer cc $target-gcc "${flags[@]}"
  for name in clang-14 clang++-14; do offer $name $name --target=$target -idirafter "$userland/usr/include" -idirafter "$userland/usr/include/$target"; done
  sed -E "s,(/usr)?/(lib|include)/aarch64-linux-musl,$userland&,g" "$userland/usr/lib/aarch64-linux-musl/musl-gcc.specs" >"$work/musl.specs"
  offer musl-gcc $target-gcc -specs "$work/musl.specs" -mno-outline-atomics # The helpers for those need glibc.
  offer go go
  # Debian's rustc, with Debian's library for arm64 if GUEST_PACKAGES has libstd-rust-dev.
  [ ! -d "$userland/usr/lib/rustlib" ] ||
    offer rustc /usr/bin/rustc --sysroot "$userland/usr" --target aarch64-unknown-linux-gnu -C linker=$target-gcc
}

# compile JOB: runs the job's command, in the copy of its folder.
compile() {
  local job=$1 words folder status=0
  local cross=(PATH="$work/compilers:$PATH" GOARCH=arm64 CGO_ENABLED=1 CC=gcc CXX=g++)
  mapfile -d '' words <"$job/command"
  folder=$(realpath -m "${words[0]}")
  if [[ $folder != "$scratch"/* ]]; then
    echo "in this guest, compilers work only in a folder under $scratch" >&2
    return 1
  fi
  rm -rf "$folder"
  mkdir -p "$folder"
  tar -xf "$job/before.tar" -C "$folder" || return
  [[ " ${words[*]} " != *' go tool '* ]] || cross=() # Such a tool is built to run here.
  (cd "$folder" && env "${cross[@]}" "${words[@]:1}") <"$job/stdin" || status=$?
  (cd "$folder" && find . -type f -newermt @1 -print0 | tar -cf "$job/after.tar" --null -T -) || return
  rm -rf "$folder" "$job/before.tar"
  return $status
}

# serve_compilers runs the guest's jobs, one at a time, until the guest has ended.
serve_compilers() {
  local ready job status
  while [ ! -e "$work/ended" ] && [ -d "$work" ]; do
    for ready in "$work"/exchange/jobs/*.ready; do
      [ -s "$ready" ] || { sleep 0.1; continue; }
      rm "$ready"
      job=${ready%.ready} status=0
      compile "$job" >"$job/stdout" 2>"$job/stderr" || status=$?
      echo $status >"$job/status"
    done
  done
}
