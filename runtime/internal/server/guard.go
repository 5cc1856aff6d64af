package server

import (
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// guard lets through the requests that may see the results. Anybody may ask whether sonde is alive.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		switch {
		case r.URL.Path == healthPath:
		case s.token != nil && !hasToken(r, s.token()):
			w.Header().Add("WWW-Authenticate", "Bearer")
			w.Header().Add("WWW-Authenticate", `Basic realm="sonde"`)
			http.Error(w, "The token is missing or wrong.", http.StatusUnauthorized)
			return
		case s.token == nil && s.isLocal() && !namesThisMachine(r.Host):
			// A web page can have its own name resolve to loopback, and so read what is served there.
			http.Error(w, "Without a token, ask for localhost or for an IP address.", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// hasToken also takes it as a password, which is all that a browser can send.
func hasToken(r *http.Request, token string) bool {
	_, given, isBasic := r.BasicAuth()
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); !isBasic && strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(rest)
	}
	return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
}

func namesThisMachine(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return name == "" || strings.EqualFold(name, "localhost") || net.ParseIP(name) != nil
}
