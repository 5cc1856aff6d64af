package main

import (
	"archive/zip"
	"encoding/pem"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing/fstest"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const binaryPath = "usr/bin/sonde"

// files returns all that is in the image. None of it comes from the machine that builds it, apart from Go.
func files(binary []byte) fs.FS {
	tree := fstest.MapFS{
		binaryPath:                          {Data: binary, Mode: 0o755},
		"etc/ssl/certs/ca-certificates.crt": {Data: rootCertificates(), Mode: 0o644},
	}
	// Without the zones, strftime would ignore TZ.
	goRoot := strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))
	zones := must(zip.OpenReader(filepath.Join(goRoot, "lib/time/zoneinfo.zip")))
	defer zones.Close()
	for _, zone := range zones.File {
		tree[path.Join("usr/share/zoneinfo", zone.Name)] = &fstest.MapFile{Data: must(fs.ReadFile(zones, zone.Name)), Mode: 0o644}
	}
	return tree
}

// rootCertificates returns Mozilla's, for --otlp over TLS. Those trusted only up to a date are left out, since PEM cannot say so.
func rootCertificates() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
