package hf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ndfs/remote/internal/web"
)

const defaultEndpoint = "https://huggingface.co"

// endpoint is the Hub or a mirror of it, as the variables of huggingface_hub describe it.
type endpoint struct {
	// base has no final slash.
	base   *url.URL
	client *web.Client
	// offline is the name of the variable that forbids requests, or empty.
	offline string
	// token, if set, wins over tokenFile. Both are empty if no token may be sent.
	token, tokenFile string
}

func newEndpoint() (*endpoint, error) {
	base, err := url.Parse(strings.TrimRight(cmp.Or(strings.TrimSpace(os.Getenv("HF_ENDPOINT")), defaultEndpoint), "/"))
	if err != nil || base.Hostname() == "" || base.User != nil || base.RawQuery != "" || base.ForceQuery || base.Fragment != "" ||
		base.Scheme != "https" && base.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT has the form http[s]://host[:port][/path], with no credentials")
	}
	e := &endpoint{base: base}
	e.client = web.NewClient(base.Host, e)
	if name := firstSet("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"); isTrue(name) {
		e.offline = name
	}
	if !isTrue("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		e.token, e.tokenFile = cleanToken(os.Getenv(firstSet("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"))), tokenFile()
	}
	return e, nil
}

// HasToken reports whether the environment gives a token.
func HasToken() bool {
	e, err := newEndpoint()
	if err != nil {
		return false
	}
	token, _ := e.Token(e.base)
	return token != ""
}

// firstSet returns the name of the first variable that has a value.
func firstSet(preferred, other string) string {
	if os.Getenv(preferred) != "" {
		return preferred
	}
	return other
}

func isTrue(variable string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(strings.TrimSpace(os.Getenv(variable))))
}

func tokenFile() string {
	home := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache"), "huggingface"))
	file := os.ExpandEnv(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home, "token")))
	if rest, ok := strings.CutPrefix(file, "~/"); ok {
		file = filepath.Join(homeDir(), rest)
	}
	if absolute, err := filepath.Abs(file); err == nil { // a daemon leaves its working directory
		return absolute
	}
	return file
}

// homeDir also works without HOME, as in a mount from fstab.
func homeDir() string {
	if me, err := user.Current(); err == nil && os.Getenv("HOME") == "" {
		return me.HomeDir
	}
	return cmp.Or(os.Getenv("HOME"), "/")
}

// cleanToken removes what an editor or a shell may have added.
func cleanToken(token string) string {
	return strings.TrimSpace(strings.NewReplacer("\r", "", "\n", "", "\ufeff", "").Replace(token))
}

// Token reads the file each time, so that a login reaches a mount that is already running.
func (e *endpoint) Token(u *url.URL) (string, error) {
	if !web.SameOrigin(u, e.base) {
		return "", nil
	}
	token := e.token
	if token == "" && e.tokenFile != "" {
		text, err := os.ReadFile(e.tokenFile)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return "", fmt.Errorf("%w: cannot read the token: %s", fs.ErrPermission, err.Error())
		}
		token = cleanToken(string(text))
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%w: the token in %s has a space or a character that is not ASCII", fs.ErrPermission, e.tokenSource())
	}
	return token, nil
}

func (e *endpoint) tokenSource() string {
	if e.token != "" {
		return "HF_TOKEN"
	}
	return e.tokenFile
}

// Explain words the Hub's own refusals.
func (e *endpoint) Explain(reply *http.Response, refusal *web.StatusError) {
	if !web.SameOrigin(reply.Request.URL, e.base) {
		return
	}
	message, access := reply.Header.Get("X-Error-Message"), "no token was sent: set HF_TOKEN, or run `hf auth login`"
	if token, ok := strings.CutPrefix(reply.Request.Header.Get("Authorization"), "Bearer "); ok {
		message, access = strings.ReplaceAll(message, token, "…"), "the token in "+e.tokenSource()+" gives no access"
	}
	switch code := reply.Header.Get("X-Error-Code"); {
	case code == "RevisionNotFound":
		refusal.Kind, refusal.Reason = fs.ErrNotExist, "the repository has no such branch, tag or commit"
	case code == "GatedRepo":
		refusal.Kind, refusal.Reason = fs.ErrPermission, "the repository is gated, so its terms must be accepted on its page; "+access
	case message == "Invalid credentials in Authorization header":
		refusal.Kind, refusal.Reason = fs.ErrPermission, "the Hub does not accept the token in "+e.tokenSource()
	case code == "RepoNotFound":
		refusal.Kind, refusal.Reason = fs.ErrNotExist, "there is no such repository, or it is private and "+access
	case reply.StatusCode == http.StatusUnauthorized:
		refusal.Reason = "the repository is missing, private or gated, and " + access
	case reply.StatusCode == http.StatusTooManyRequests:
		refusal.Reason = "the Hub rations requests, and allows more with a token"
	default:
		refusal.Reason = fmt.Sprintf("%.300s", strings.TrimSuffix(message, "."))
	}
}

// url returns the URL of an escaped path, or fails if no request may be made.
func (e *endpoint) url(escaped string) (*url.URL, error) {
	if e.offline != "" {
		return nil, fmt.Errorf("%s is set, and this is not in the cache: run `ndfs prefetch` on it while online", e.offline)
	}
	return url.Parse(e.base.String() + escaped)
}
