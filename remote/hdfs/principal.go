package hdfs

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"
)

// lookupLimit keeps a silent name server from using up a request's time.
const lookupLimit = 2 * time.Second

// resolver is the part of net.Resolver that a canonical name needs.
type resolver interface {
	LookupHost(ctx context.Context, host string) ([]string, error)
	LookupAddr(ctx context.Context, addr string) ([]string, error)
	LookupCNAME(ctx context.Context, host string) (string, error)
}

// canonicalNames returns the names that _HOST may stand for, best first. Hadoop takes
// the name of the host's address, if that name leads back to it, in lower case.
func canonicalNames(ctx context.Context, dns resolver, host string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	add := func(name string) {
		if name = strings.ToLower(strings.TrimSuffix(name, ".")); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	// A failed lookup only gives fewer names.
	addresses, _ := dns.LookupHost(ctx, host)
	for _, address := range addresses {
		reverse, _ := dns.LookupAddr(ctx, address)
		for _, name := range reverse {
			if back, _ := dns.LookupHost(ctx, name); slices.Contains(back, address) {
				add(name)
			}
		}
	}
	if len(names) == 0 && net.ParseIP(host) == nil {
		name, _ := dns.LookupCNAME(ctx, host)
		add(name)
	}
	add(host)
	return names
}

// principalAddress returns a namenode's address under the host name that its principal
// has. That is the first name that the KDC knows, or else the name as it was given.
func (l *login) principalAddress(ctx context.Context, principal, address string) string {
	if known, ok := l.principalAddresses.Load(address); ok {
		return known.(string)
	}
	host, port, _ := net.SplitHostPort(address)
	for _, name := range canonicalNames(ctx, net.DefaultResolver, host) {
		_, _, err := l.GetServiceTicket(strings.Replace(principal, "_HOST", name, 1))
		if err == nil {
			l.principalAddresses.Store(address, net.JoinHostPort(name, port))
			return net.JoinHostPort(name, port)
		} else if kdcUnreachable(err) {
			return address
		}
	}
	if ctx.Err() == nil {
		l.principalAddresses.Store(address, address)
	}
	return address
}
