// Command image fills a folder with an OCI image of sonde. Packed with tar, that is a file for
// docker load, podman load and ctr images import. It is a module of its own, so that sonde does not depend on what it uses.
//
// usage: image BINARY NAME:TAG FOLDER
package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/json"
	"io"
	"log"
	"os"
	"path"
	"strconv"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: image BINARY NAME:TAG FOLDER")
	}
	binary, tag, folder := must(os.ReadFile(os.Args[1])), must(name.NewTag(os.Args[2])), os.Args[3]
	created := time.Unix(must(strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64)), 0).UTC()

	config := &v1.ConfigFile{
		OS:           "linux",
		Architecture: architectures[must(elf.NewFile(bytes.NewReader(binary))).Machine],
		Created:      v1.Time{Time: created},
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/" + binaryPath},
			Env:        []string{"PATH=/" + path.Dir(binaryPath)},
			Labels:     map[string]string{"org.opencontainers.image.title": "sonde", "org.opencontainers.image.version": tag.TagStr()},
		},
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image = must(mutate.Append(must(mutate.ConfigFile(image, config)),
		mutate.Addendum{Layer: layer(binary), History: v1.History{Created: config.Created}}))

	// containerd takes the image's name from the first annotation, and podman from either.
	names := map[string]string{"io.containerd.image.name": tag.String(), "org.opencontainers.image.ref.name": tag.String()}
	index := must(layout.Write(folder, empty.Index))
	check(index.AppendImage(image, layout.WithAnnotations(names), layout.WithPlatform(*config.Platform())))
	check(index.WriteFile("manifest.json", dockerManifest(must(image.Manifest()), tag), 0o644))
}

func layer(binary []byte) v1.Layer {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	check(archive.AddFS(files(binary)))
	check(archive.Close())
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	return must(tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(6), tarball.WithCompressedCaching))
}

// dockerManifest lists the same blobs for docker load, which reads no OCI index unless containerd stores its images.
func dockerManifest(manifest *v1.Manifest, tag name.Tag) []byte {
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	return must(json.Marshal(tarball.Manifest{{Config: blob(manifest.Config), RepoTags: []string{tag.String()}, Layers: []string{blob(manifest.Layers[0])}}}))
}

func check(err error) {
	if err != nil {
		log.Fatal("image: ", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
