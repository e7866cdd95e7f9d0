package main

import (
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"ndfs/internal/errkind"
)

// optionPrefix goes before the name of an option in a message.
const optionPrefix = "mount option "

// ignoredOptions are added by mount(8) and fstab. They change nothing: a mount is
// always nosuid and nodev, and "defaults" passes rw, so only "writable" allows writes.
var ignoredOptions = strings.Fields(`rw defaults auto noauto _netdev nofail user users nouser owner group comment
	suid nosuid dev nodev sync async dirsync silent loud default_permissions
	atime noatime diratime nodiratime relatime norelatime strictatime nostrictatime lazytime nolazytime`)

// setOptions sets flags from lists of mount options. With sloppy, one that is
// unknown is only a warning.
func (f *mountFlags) setOptions(flags *pflag.FlagSet, lists []string, sloppy bool) error {
	for _, option := range splitOptions(strings.Join(lists, ",")) {
		name, value, hasValue := strings.Cut(option, "=")
		flag := flags.Lookup(strings.ReplaceAll(name, "_", "-"))
		switch {
		case name == "noexec" || name == "exec":
			f.noExec = name == "noexec"
		case name == "ro":
			f.readOnly = true
		case name == "" || slices.Contains(ignoredOptions, name) || strings.HasPrefix(strings.ToLower(name), "x-"):
		case flag == nil || name == "options" || name == "help":
			if !sloppy {
				return errkind.Invalidf("unknown mount option %q: use %s", name, flagNames(flags, "", "options", "help"))
			}
			report(fmt.Errorf("ignoring unknown mount option %q", name))
		case !hasValue && flag.NoOptDefVal == "":
			return needsValue(optionPrefix, "=", flag)
		default:
			if !hasValue {
				value = flag.NoOptDefVal
			}
			if err := flags.Set(flag.Name, value); err != nil {
				return explainValueError(optionPrefix, err)
			}
		}
	}
	return nil
}

// splitOptions keeps commas within double quotes, as mount(8) does.
func splitOptions(list string) []string {
	quoted := false
	options := strings.FieldsFunc(list, func(r rune) bool {
		quoted = quoted != (r == '"')
		return r == ',' && !quoted
	})
	for i, option := range options {
		options[i] = strings.ReplaceAll(option, `"`, "")
	}
	return options
}

// userID and groupID are flags that take a number or a name.
type (
	userID  uint32
	groupID uint32
)

func (id *userID) Set(text string) error {
	if named, err := user.Lookup(text); err == nil {
		text = named.Uid
	}
	return parseID((*uint32)(id), text)
}

func (id *groupID) Set(text string) error {
	if named, err := user.LookupGroup(text); err == nil {
		text = named.Gid
	}
	return parseID((*uint32)(id), text)
}

func parseID(id *uint32, text string) error {
	number, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return errors.New("expected a number, or a name that this machine knows")
	}
	*id = uint32(number)
	return nil
}

func (id *userID) String() string  { return strconv.Itoa(int(*id)) }
func (id *groupID) String() string { return strconv.Itoa(int(*id)) }
func (*userID) Type() string       { return "user" }
func (*groupID) Type() string      { return "group" }
