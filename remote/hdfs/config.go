package hdfs

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
)

const defaultPort = "8020"

// configure reads Hadoop's configuration. In the result, a non-nil KerberosClient
// only shows that Kerberos is needed. pool.connect replaces it with a real one.
func configure(authority string) (options hdfs.ClientOptions, err error) {
	if strings.ContainsAny(authority, "@/") {
		return options, errors.New("an HDFS location has the form hdfs://[host:port|nameservice]/path; HADOOP_USER_NAME names the user")
	}
	conf, err := hadoopconf.LoadFromEnvironment()
	if err != nil {
		return options, fmt.Errorf("reading Hadoop's configuration: %w", err)
	}
	for name, value := range conf {
		conf[name] = strings.TrimSpace(value)
	}
	options = hdfs.ClientOptionsFromConf(conf)
	if options.Addresses, err = namenodes(conf, authority); err != nil {
		return options, err
	}
	if options.KerberosClient == nil {
		options.User, err = userName()
	} else if options.KerberosServicePrincipleName == "" {
		err = errors.New("the configuration asks for Kerberos, and lacks dfs.namenode.kerberos.principal")
	}
	return options, err
}

func namenodes(conf hadoopconf.HadoopConf, authority string) ([]string, error) {
	if authority == "" {
		addresses := conf.Namenodes()
		if len(addresses) == 0 {
			return nil, errors.New("no default namenode: write hdfs://host:port/path, or set HADOOP_CONF_DIR to a folder whose core-site.xml has fs.defaultFS")
		}
		// The library takes a nameservice with a port for one address.
		if _, _, err := net.SplitHostPort(addresses[0]); err != nil || len(addresses) > 1 {
			return withPorts(addresses), nil
		}
		authority = addresses[0]
	}
	if addresses := conf.NamenodesForNameservice(authority); len(addresses) > 0 {
		return withPorts(addresses), nil
	}
	// Hadoop allows the default port after a nameservice of several namenodes. Such a
	// service may also be named after one of its hosts.
	name, port, _ := net.SplitHostPort(authority)
	if addresses := withPorts(conf.NamenodesForNameservice(name)); len(addresses) > 0 && conf["dfs.ha.namenodes."+name] != "" {
		if port == defaultPort {
			return addresses, nil
		} else if !slices.Contains(addresses, authority) {
			return nil, fmt.Errorf("%s is a nameservice, which has no port %s: write hdfs://%[1]s/path", name, port)
		}
	}
	return withPorts([]string{authority}), nil
}

func withPorts(addresses []string) []string {
	for i, address := range addresses {
		addresses[i] = withPort(address, defaultPort)
	}
	return addresses
}

func withPort(address, port string) string {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return net.JoinHostPort(strings.Trim(address, "[]"), port)
	}
	return address
}

func userName() (string, error) {
	if name := os.Getenv("HADOOP_USER_NAME"); name != "" {
		return name, nil
	}
	current, err := user.Current()
	if err != nil {
		return "", fmt.Errorf("set HADOOP_USER_NAME: %w", err)
	}
	return current.Username, nil
}
