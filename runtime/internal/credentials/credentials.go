// Package credentials reads tokens and certificates from files. Those are renewed more often
// than a service is restarted, so they are read again for each use.
package credentials

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
)

// Token returns a function that gives the present token in a file.
func Token(path string) (func() string, error) {
	return renewed([]string{path}, func(texts [][]byte) (string, error) {
		token := strings.TrimSpace(string(texts[0]))
		if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			return "", errors.New("it must have a token on one line, in ASCII or UTF-8")
		}
		return token, nil
	})
}

// Certificate returns a function that gives the present certificate in two PEM files, which may be the same.
func Certificate(path, keyPath string) (func() *tls.Certificate, error) {
	return renewed([]string{path, keyPath}, func(texts [][]byte) (*tls.Certificate, error) {
		certificate, err := tls.X509KeyPair(texts[0], texts[1])
		return &certificate, err
	})
}

// Authorities returns the certificates in a PEM file.
func Authorities(path string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	text, err := read(path)
	if err == nil && !pool.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s has no certificate in PEM", path)
	}
	return pool, err
}

// renewed keeps the last good value while the files are missing or half written, and for good if one is a pipe.
func renewed[T any](paths []string, parse func([][]byte) (T, error)) (func() T, error) {
	var last atomic.Pointer[T]
	load := func() (err error) {
		texts := make([][]byte, len(paths))
		for i, path := range paths {
			if texts[i], err = read(path); err != nil {
				return err
			}
		}
		value, err := parse(texts)
		if err != nil {
			return fmt.Errorf("%s: %w", strings.Join(paths, " and "), err)
		}
		last.Store(&value)
		return nil
	}
	return func() T {
		if areRegular(paths) {
			_ = load()
		}
		return *last.Load()
	}, load()
}

func areRegular(paths []string) bool {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			return false
		}
	}
	return true
}

// read leaves out the byte order mark that some editors write.
func read(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}
