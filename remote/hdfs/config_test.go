package hdfs

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"ndfs/internal/testkit"
)

func TestNameservicesWithAPort(t *testing.T) {
	conf := hadoopconf.HadoopConf{
		"fs.defaultFS": "hdfs://models:8020", "dfs.nameservices": "models,single,host",
		"dfs.ha.namenodes.models": "a,b", "dfs.namenode.rpc-address.models.a": "one:9000", "dfs.namenode.rpc-address.models.b": "two",
		"dfs.ha.namenodes.host": "a,b", "dfs.namenode.rpc-address.host.a": "host:9000", "dfs.namenode.rpc-address.host.b": "two:9000",
		"dfs.namenode.rpc-address.single": "three:9000",
	}
	for authority, want := range map[string]string{
		"": "[one:9000 two:8020]", "models": "[one:9000 two:8020]", "models:8020": "[one:9000 two:8020]", "models:9000": "is a nameservice",
		"single": "[three:9000]", "single:9000": "[single:9000]", "host:9000": "[host:9000]", "other": "[other:8020]", "[::1]": "[[::1]:8020]",
	} {
		if got := fmt.Sprint(namenodes(conf, authority)); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", authority, got, want)
		}
	}
}

// zone answers lookups from a table.
type zone map[string][]string

func (z zone) LookupHost(_ context.Context, host string) ([]string, error) { return z[host], nil }

func (z zone) LookupAddr(_ context.Context, addr string) ([]string, error) {
	return z["ptr "+addr], nil
}

func (z zone) LookupCNAME(_ context.Context, host string) (string, error) {
	return strings.Join(z["cname "+host], ""), nil
}

func TestCanonicalNames(t *testing.T) {
	dns := zone{
		"nn1": {"192.0.2.1"}, "192.0.2.1": {"192.0.2.1"}, "ptr 192.0.2.1": {"NN1.example."}, "NN1.example.": {"192.0.2.1"},
		"Alias": {"192.0.2.2"}, "cname Alias": {"nn2.example."}, "ptr 192.0.2.2": {"NN1.example."},
	}
	for host, want := range map[string]string{
		"nn1": "[nn1.example nn1]", "192.0.2.1": "[nn1.example 192.0.2.1]", "Alias": "[nn2.example alias]", "Unknown": "[unknown]",
	} {
		if got := fmt.Sprint(canonicalNames(t.Context(), dns, host)); got != want {
			t.Errorf("%s gives %s, want %s", host, got, want)
		}
	}
}

func TestProfileForms(t *testing.T) {
	name := filepath.Join(t.TempDir(), "krb5.conf")
	testkit.WriteFile(t, name, []byte("include "+name+`
[libdefaults]
 A.TEST = {
  default_realm = WRONG
 }
 default_realm = "A.TEST" # ours
 default_realm = LATER
 dns_lookup_kdc = off
[realms]
 A.TEST =
 {
  kdc = one
 }*
[domain_realm]
 .Example = A.TEST
[realms]
 A.TEST = {
  kdc = [::1]
  kdc = two:750
 }
`))
	p, err := loadProfile(name)
	testkit.Must(t, err)
	conf, err := p.config()
	testkit.Must(t, err)
	got := fmt.Sprint(conf.LibDefaults.DefaultRealm, conf.LibDefaults.DNSLookupKDC, conf.Realms[0].KDC, conf.ResolveRealm("nn.example"))
	if want := "A.TESTfalse [one:88 [::1]:88 two:750]A.TEST"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, err := loadProfile(name + ".absent"); !strings.Contains(fmt.Sprint(err), "krb5.conf.absent") {
		t.Errorf("no file gives %v", err)
	}
}

func TestTheDefaultTicketCache(t *testing.T) {
	usual := filepath.Join(t.TempDir(), "usual")
	p := &profile{defaults: map[string]string{"default_ccache_name": "KEYRING:persistent:%{uid}"}}
	if _, err := fromTicketCache(p.ticketCache(usual), nil); err == nil || !strings.Contains(err.Error(), "type KEYRING") {
		t.Errorf("got %v", err)
	}
	testkit.WriteFile(t, usual, nil)
	if got := p.ticketCache(usual); got != usual {
		t.Errorf("beside a file in the usual place, got %s", got)
	}
}

func FuzzProfile(f *testing.F) {
	f.Add("[libdefaults]\n clockskew = 1:2\n a = {\n}\n[realms]\nA = {\nkdc = [\n}\n")
	f.Fuzz(func(t *testing.T, text string) {
		p := &profile{defaults: map[string]string{}, domains: map[string]string{}, kdcs: map[string][]string{}}
		p.parse(strings.ReplaceAll(text, "include", "exclude")) // it is to open no file
		if _, err := p.config(); err != nil {
			t.Error(err)
		}
	})
}
