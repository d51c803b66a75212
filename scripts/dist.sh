#!/usr/bin/env bash
# Builds release files for each OS/ARCH argument into $DIST. A .deb needs dpkg-deb.
set -euo pipefail
cd "$(dirname "$0")/.."
go=${GO:-go} dist=${DIST:-dist}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

build() { CGO_ENABLED=0 GOOS=$1 GOARCH=$2 "$go" build -trimpath -ldflags=-s -o "$3" ./cmd/portd; }

# Debian sorts ~ before nothing, as semantic versions do the - of a pre-release.
debian_version() {
	local version
	version=$("$work/portd" version | sed -E 's/^portd v?//; s/ .*//; s/-/~/g')
	if [[ $version == [0-9]* ]]; then echo "$version"; else echo "0~$version"; fi
}

package() {
	local binary=$1 arch=$2 root=$work/$2
	mkdir -p "$root"/{DEBIAN,etc/default,etc/portd,usr/bin,usr/lib/systemd/system,usr/share/doc/portd/deploy} \
		"$root"/usr/share/{bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}
	cp "$binary" "$root/usr/bin/portd"
	cp deploy/systemd/* "$root/usr/lib/systemd/system"
	cp deploy/debian/portd.default "$root/etc/default/portd"
	cp -R README.md CHANGELOG.md CONTRIBUTING.md docs examples "$root/usr/share/doc/portd"
	cp -R deploy/monitoring "$root/usr/share/doc/portd/deploy"
	"$work/portd" completion bash >"$root/usr/share/bash-completion/completions/portd"
	"$work/portd" completion zsh >"$root/usr/share/zsh/vendor-completions/_portd"
	"$work/portd" completion fish >"$root/usr/share/fish/vendor_completions.d/portd.fish"
	cp deploy/debian/{conffiles,postinst,prerm} "$root/DEBIAN"
	sed "s/@VERSION@/$(debian_version)/; s/@ARCH@/$arch/" deploy/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist/portd-linux-$arch.deb" >/dev/null
}

mkdir -p "$dist"
rm -f "$dist"/portd-* "$dist/SHA256SUMS"
build "$("$go" env GOHOSTOS)" "$("$go" env GOHOSTARCH)" "$work/portd"
for target; do
	os=${target%/*} arch=${target#*/}
	build "$os" "$arch" "$dist/portd-$os-$arch"
	if [ "$os" = linux ]; then package "$dist/portd-$os-$arch" "$arch"; fi
done
cd "$dist"
sha256sum portd-* | tee SHA256SUMS
