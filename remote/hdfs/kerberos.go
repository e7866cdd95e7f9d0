package hdfs

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	krb "github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"

	"ndfs/remote"
)

// login is a Kerberos client, loaded from a ticket cache or a keytab. Connections
// share it, so that many new connections ask the KDC for only one ticket.
type login struct {
	*krb.Client
	principalAddresses sync.Map // the results of principalAddress
}

// logins caches one login until a namenode rejects it.
type logins struct {
	// mu is held while logging in, so that only one goroutine does so.
	mu      sync.Mutex
	current *login
}

// get returns the cached login. It logs in again if there is none, or if the
// cached one is refused. fresh reports whether it did.
func (l *logins) get(refused *login) (_ *login, fresh bool, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil && l.current != refused {
		return l.current, false, nil
	}
	l.current = nil
	client, err := recoverAsError(logIn)
	if err != nil {
		kind := fs.ErrPermission
		if kdcUnreachable(err) {
			kind = remote.ErrUnavailable
		}
		return nil, true, classifiedError{fmt.Errorf("%w: Kerberos: %s", kind, err.Error())}
	}
	l.current = &login{Client: client}
	runtime.AddCleanup(l.current, (*krb.Client).Destroy, client) // ends its renewals once no connection uses it
	return l.current, true, nil
}

// kdcUnreachable has to search the message, because the libraries do not wrap the
// cause. A realm without a KDC is a fault of the configuration, which no wait mends.
func kdcUnreachable(err error) bool {
	return strings.Contains(err.Error(), "Networking_Error") && !strings.Contains(err.Error(), "no KDCs defined")
}

func logIn() (*krb.Client, error) {
	settings, err := loadProfile(cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"))
	if err != nil {
		return nil, err
	}
	conf, err := settings.config()
	if err != nil {
		return nil, err
	}
	if name := cmp.Or(os.Getenv("KRB5_CLIENT_KTNAME"), os.Getenv("KRB5KEYTAB")); name != "" {
		return fromKeytab(strings.TrimPrefix(name, "FILE:"), conf)
	}
	return fromTicketCache(cmp.Or(os.Getenv("KRB5CCNAME"), settings.ticketCache(fmt.Sprint("/tmp/krb5cc_", os.Getuid()))), conf)
}

func fromKeytab(name string, conf *config.Config) (*krb.Client, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	keys := keytab.New()
	if keys.Unmarshal(data) != nil || len(keys.Entries) == 0 {
		return nil, fmt.Errorf("%s is not a keytab", name) // the parser's message would quote the keys
	}
	first := keys.Entries[0].Principal
	user, realm, _ := strings.Cut(cmp.Or(os.Getenv("KRB5PRINCIPAL"), strings.Join(first.Components, "/")), "@")
	client := krb.NewWithKeytab(user, cmp.Or(realm, first.Realm), keys, conf, krb.DisablePAFXFAST(true))
	return client, client.Login()
}

func fromTicketCache(name string, conf *config.Config) (*krb.Client, error) {
	name = strings.TrimPrefix(name, "FILE:")
	if kind, _, typed := strings.Cut(name, ":"); typed && !strings.Contains(kind, "/") {
		return nil, fmt.Errorf("a ticket cache of type %s cannot be read: set KRB5CCNAME to a file, and run kinit", kind)
	}
	cache, err := recoverAsError(func() (*credentials.CCache, error) { return credentials.LoadCCache(name) })
	if err != nil {
		return nil, fmt.Errorf("no ticket in %s: run kinit, or set KRB5_CLIENT_KTNAME to a keytab", name)
	}
	tgt, ok := cache.GetEntry(types.PrincipalName{NameString: []string{"krbtgt", cache.GetClientRealm()}})
	if ok && time.Now().After(tgt.EndTime) {
		return nil, fmt.Errorf("the ticket in %s has expired: run kinit", name)
	}
	return krb.NewFromCCache(cache, conf, krb.DisablePAFXFAST(true))
}
