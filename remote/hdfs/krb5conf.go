package hdfs

import (
	"cmp"
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/jcmturner/gokrb5/v8/config"
)

// profile is what ndfs needs of Kerberos's configuration files, merged as MIT's
// library merges them. The Go library reads only one file, knows no includes, and
// refuses a whole file for one value that it does not know.
type profile struct {
	defaults, domains map[string]string // the first value of each name
	kdcs              map[string][]string
	read              map[string]bool
}

// loadProfile reads a list of files or directories, separated by colons.
func loadProfile(list string) (*profile, error) {
	p := &profile{defaults: map[string]string{}, domains: map[string]string{}, kdcs: map[string][]string{}, read: map[string]bool{}}
	var errs []error
	names := filepath.SplitList(list)
	for _, name := range names {
		if err := p.include(name); err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) == len(names) {
		return nil, errors.Join(errs...)
	}
	return p, nil
}

// includedName matches the files of a directory that count. Backups do not.
var includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)

func (p *profile) include(name string) error {
	if name = filepath.Clean(name); p.read[name] {
		return nil
	}
	p.read[name] = true
	entries, err := os.ReadDir(name)
	if err != nil {
		text, err := os.ReadFile(name)
		p.parse(string(text))
		return err
	}
	for _, entry := range entries {
		if includedName.MatchString(entry.Name()) && !entry.IsDir() {
			_ = p.include(filepath.Join(name, entry.Name())) // another user's file may be of no use here
		}
	}
	return nil
}

func (p *profile) parse(text string) {
	var section string
	var groups []string // the open braces
	var last string     // the name on the line before, whose brace may follow
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimSpace(line)
		name, value, isRelation := strings.Cut(line, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch words := strings.Fields(line); {
		case line == "" || line[0] == '#' || line[0] == ';':
			continue
		case len(words) > 1 && (words[0] == "include" || words[0] == "includedir"):
			_ = p.include(strings.TrimSpace(line[len(words[0]):])) // a login names what it then lacks
		case line[0] == '[':
			section, _, _ = strings.Cut(line[1:], "]")
			groups = nil
		case line[0] == '{':
			groups = append(groups, last)
		case line[0] == '}':
			groups = groups[:max(0, len(groups)-1)]
		case strings.HasPrefix(value, "{"):
			groups = append(groups, name)
		case isRelation:
			p.set(section, groups, strings.TrimSuffix(name, "*"), value)
		}
		last = name
	}
}

var trailingComment = regexp.MustCompile(`\s*[#;].*`)

func (p *profile) set(section string, groups []string, name, value string) {
	value = strings.Trim(trailingComment.ReplaceAllString(value, ""), `"`)
	switch {
	case value == "":
	case section == "libdefaults" && len(groups) == 0:
		p.defaults[name] = cmp.Or(p.defaults[name], value)
	case section == "domain_realm" && len(groups) == 0:
		name = strings.ToLower(name)
		p.domains[name] = cmp.Or(p.domains[name], value)
	case section == "realms" && len(groups) == 1 && strings.EqualFold(name, "kdc"):
		value = strings.TrimSpace(strings.TrimSuffix(value, "*"))
		p.kdcs[groups[0]] = append(p.kdcs[groups[0]], withPort(value, "88"))
	}
}

// config returns the library's form of the profile. A setting that the library cannot
// express keeps its default.
func (p *profile) config() (*config.Config, error) {
	text := "[libdefaults]\ndns_lookup_kdc = true\n" // as in MIT's library
	for name, value := range p.defaults {
		if strings.HasSuffix(name, "_enctypes") {
			if value = strings.ReplaceAll(value, ",", " "); enctypeFamily.MatchString(value) {
				continue
			}
		}
		line := name + " = " + cmp.Or(booleans[strings.ToLower(value)], value) + "\n"
		if _, err := config.NewFromString("[libdefaults]\n" + line); err == nil {
			text += line
		}
	}
	conf, err := config.NewFromString(text)
	if err != nil {
		return nil, err
	}
	conf.DomainRealm = p.domains
	for realm, kdcs := range p.kdcs {
		conf.Realms = append(conf.Realms, config.Realm{Realm: realm, KDC: kdcs})
	}
	return conf, nil
}

var (
	booleans      = map[string]string{"on": "true", "off": "false", "nil": "false"}
	enctypeFamily = regexp.MustCompile(`(?i)(^|\s)\+?(DEFAULT|aes|aes-sha1|aes-sha2)(\s|$)`)
)

// ticketCache returns the name of the cache that kinit writes when KRB5CCNAME is not
// set. If that is no file, a ticket in usual serves, where Hadoop's client looks.
func (p *profile) ticketCache(usual string) string {
	uid := strconv.Itoa(os.Getuid())
	tokens := []string{"%{uid}", uid, "%{USERID}", uid, "%{euid}", strconv.Itoa(os.Geteuid()), "%{TEMP}", os.TempDir(), "%{null}", ""}
	if current, err := user.Current(); err == nil {
		tokens = append(tokens, "%{username}", current.Username)
	}
	name := strings.NewReplacer(tokens...).Replace(p.defaults["default_ccache_name"])
	if name == "" || (!exists(strings.TrimPrefix(name, "FILE:")) && exists(usual)) {
		return usual
	}
	return name
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
