# Takes kernels and programs from Debian for tests/guest. It uses this machine's mirror and installs nothing.

# unpack SUITE FOLDER PATTERN PACKAGE...: unpacks those of the packages for $arch, and of what they bring in, whose names match.
unpack() {
  local suite=$1 folder=$2 pattern=$3 apt mirror packages package
  shift 3
  apt=$(mktemp -d -p "$work")
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 -v security)
  mkdir -p "$apt/lists/partial" "$folder"
  touch "$apt/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$apt/sources.list"
  local options=(-o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts=/dev/null -o APT::Sandbox::User=root
    -o Dir::State::Lists="$apt/lists" -o Dir::State::Status="$apt/status" -o Dir::Cache="$apt"
    -o APT::Architecture="$arch" -o APT::Architectures="$arch")
  apt-get -qq "${options[@]}" update
  packages=$(apt-get "${options[@]}" install --simulate --no-install-recommends "$@" | awk '$1 == "Inst" { print $2 }' | grep "$pattern")
  (cd "$apt" && xargs apt-get -qq "${options[@]}" download <<<"$packages")
  for package in "$apt"/*.deb; do dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$folder"; done
}

# fetch_kernel SUITE FOLDER: leaves vmlinuz and lib/modules in the folder.
fetch_kernel() {
  local image modules start size
  # The kernel is in the linux-* packages that the metapackage brings in.
  unpack "$1" "$work/image" "^linux-.*[0-9].*$flavour" "linux-image-$flavour"
  image=$(find "$work/image" -name 'vmlinuz*' -size +1M -print -quit)
  modules=$(find "$work/image" -maxdepth 4 -type d -path '*/lib/modules/*' -name "*$flavour" -print -quit)
  mkdir -p "$2/lib/modules"
  if cmp -s -i 4:0 -n 4 "$image" - <<<zimg; then
    # This kind of image needs firmware to unpack itself. Its header says where the plain one is.
    read -r start size < <(od -An -tu4 -j8 -N8 "$image")
    dd if="$image" iflag=skip_bytes,count_bytes skip="$start" count="$size" bs=1M status=none | zstd -dc >"$2/vmlinuz"
  else
    cp "$image" "$2/vmlinuz"
  fi
  mv "$modules" "$2/lib/modules/"
  depmod -b "$2" "${modules##*/}"
}

# fetch_userland SUITE FOLDER PACKAGE...: makes the folder, with the usr and etc of a system that has the packages.
fetch_userland() {
  local suite=$1 folder=$2 root=$2.partial top program settings server
  shift 2
  rm -rf "$root"
  for top in bin sbin lib; do
    mkdir -p "$root/usr/$top"
    ln -s "usr/$top" "$root/$top"
  done
  unpack "$suite" "$root" . "$@"
  # The packages' own scripts cannot run here. This is the part of their work that the tests need.
  cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
  cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
  echo '127.0.0.1 localhost' >"$root/etc/hosts"
  ln -s mawk "$root/usr/bin/awk"
  (
    cd "$root/usr/bin" && shopt -s nullglob
    for program in ../lib/jvm/default-java/bin/*; do ln -s "$program" .; done
    for program in php[0-9]*; do ln -s "$program" php; done
    for settings in ../share/php*/*/*.ini; do
      for server in "$root"/etc/php/*/*/conf.d; do cp "$settings" "$server"; done
    done
  )
  mv "$root" "$folder"
}
