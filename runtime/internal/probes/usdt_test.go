package probes

import "testing"

func TestUSDTPatterns(t *testing.T) {
	s := newTestSet(t)
	buildProgram(t)
	s.wantProbes("usdt:./program:*", "usdt:./program:depot:restock", "usdt:./program:shop:sale")
	s.wantProbes("U:./program:sale", "usdt:./program:shop:sale")
	s.wantProbes("usdt:./program:dep*:*", "usdt:./program:depot:restock")
	s.wantProbes("usdt:./program:depot:sal*")
	s.wantMissing("usdt:./program:restok", "did you mean 'restock'?")
}

func TestUSDTArguments(t *testing.T) {
	s := newTestSet(t)
	buildProgram(t)
	sites := s.targets("usdt:./program:sale")
	if len(sites) != 2 {
		t.Fatalf("got %d sites, want 2", len(sites))
	}
	for _, site := range sites {
		s.wantArgs(site, "int64 arg0", "uint8 arg1")
		s.wantDeclarations(site, "int64 arg0", "uint8 arg1")
	}
	s.wantArgs(s.targets("usdt:./program:restock")[0])
}

func TestUSDTFiresAtEachSiteAndCountsAsOneProbe(t *testing.T) {
	withEachLink(t, func(t *testing.T, s *testSet) {
		c := s.attach("usdt:./program:shop:sale", counting{anyProcess: true})
		if live := c.Live.Load(); live != 1 {
			t.Errorf("%d probes are live, want 1", live)
		}
		c.wantHits(4+1, runProgram(t, 4))
	})
}
