package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ndfs/internal/errkind"
	"ndfs/internal/stores"
	"ndfs/internal/text"
)

// This file words the errors in how a command was called. Each says what was given,
// and what would work.

// takes checks the number of arguments. Each name is as in a usage line: "[NAME]" may
// be left out, and "NAME..." may be repeated.
func takes(names ...string) cobra.PositionalArgs {
	least, repeats := 0, false
	words := make([]string, len(names))
	for i, name := range names {
		switch words[i] = "one " + name; {
		case strings.HasPrefix(name, "["):
			words[i] = "at most one " + strings.Trim(name, "[]")
			continue
		case strings.HasSuffix(name, "..."):
			words[i], repeats = "at least one "+strings.TrimSuffix(name, "..."), true
		}
		least++
	}
	return func(cmd *cobra.Command, args []string) error {
		if len(args) >= least && (repeats || len(args) <= len(names)) {
			return nil
		}
		given := "nothing"
		if len(args) > len(names) {
			given = fmt.Sprintf("%s: %s", text.Count(len(args), "argument"), quoteArguments(args))
		} else if len(args) > 0 {
			given = "only " + quoteArguments(args)
		}
		return errkind.Invalidf("%s takes %s, but was given %s", cmd.Name(), strings.Join(words, " and "), given)
	}
}

// quoteArguments leaves out most of a URL that is refused, since it may hold a secret.
func quoteArguments(args []string) string {
	const most = 4 // a shell's * may give thousands
	var quoted []string
	for _, arg := range args[:min(len(args), most)] {
		scheme, _, isURL := strings.Cut(arg, "://")
		if _, err := stores.Parse(arg); err != nil && isURL {
			arg = scheme + "://…"
		}
		quoted = append(quoted, strconv.Quote(stores.WithoutQuery(arg)))
	}
	if len(args) > most {
		quoted = append(quoted, "…")
	}
	return strings.Join(quoted, " ")
}

// checkCommandName fails if the first argument that is not a flag names no command.
func checkCommandName(root *cobra.Command, args []string) error {
	at := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	if _, _, err := root.Find(args); err == nil || at < 0 {
		return nil
	}
	var names []string
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			names = append(names, cmd.Name())
		}
	}
	advice := "use " + text.Alternatives(names)
	if near := root.SuggestionsFor(args[at]); len(near) > 0 && args[at] != "" {
		advice = "did you mean " + text.Alternatives(slices.Compact(near)) + "?"
	} else if _, err := os.Stat(args[at]); err == nil || strings.Contains(args[at], "://") {
		advice = "to look into it, use ndfs ls PATH"
	}
	return errkind.Invalidf("unknown command %s: %s", quoteArguments(args[at:at+1]), advice)
}

// checkShellName makes cobra's completion command refuse a shell that it does not know,
// where it would print its help as if that were the script.
func checkShellName(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, err := root.Find([]string{"completion"})
	if err != nil || completion == root {
		return
	}
	completion.Args = cobra.ArbitraryArgs
	completion.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var shells []string
		for _, shell := range cmd.Commands() {
			shells = append(shells, shell.Name())
		}
		return errkind.Invalidf("unknown shell %s: use %s", quoteArguments(args[:1]), text.Alternatives(shells))
	}
}

// withURLHint adds advice if a missing file was meant as a URL. Python's pathlib drops the
// second slash, and a path is what remains.
func withURLHint(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, scheme := range stores.Each(func(k stores.Kind) string { return k.Scheme }) {
		if regexp.MustCompile(`(?i)(^|[ /])` + scheme + `:(/[^/]|:)`).MatchString(err.Error()) {
			return fmt.Errorf("%w (a URL starts with %s://, with two slashes)", err, scheme)
		}
	}
	return err
}

// explainFlagError rewords an error of pflag.
func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := "--" + unknown.GetSpecifiedName()
		if letters := unknown.GetSpecifiedShortnames(); letters != "" {
			name, _, _ = strings.Cut("-"+letters, "=")
		}
		return errkind.Invalidf("unknown flag %s: %s takes %s", name, cmd.Name(), flagNames(cmd.Flags(), "--"))
	}
	if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return needsValue("--", " ", bare.GetFlag())
	}
	if malformed, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return errkind.Invalidf("%q is not a flag: write --NAME or --NAME=VALUE, or put -- before a path that starts with -", malformed.GetSpecifiedFlag())
	}
	return explainValueError("--", err)
}

// explainValueError rewords the error of setting a flag, whose name follows prefix.
func explainValueError(prefix string, err error) error {
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return errkind.Invalidf("%w", err)
	}
	reason := invalid.Unwrap()
	if invalid.GetFlag().Value.Type() == "bool" {
		reason = errors.New("expected no value, or true or false")
	}
	return errkind.Invalidf("%s%s was given %q: %w", prefix, invalid.GetFlag().Name, stores.WithoutQuery(invalid.GetValue()), reason)
}

func needsValue(prefix, separator string, flag *pflag.Flag) error {
	argument, _ := pflag.UnquoteUsage(flag)
	return errkind.Invalidf("%s%s needs a value: write %s%s%s", prefix, flag.Name, strings.TrimPrefix(prefix, optionPrefix)+flag.Name, separator, argument)
}

func flagNames(flags *pflag.FlagSet, prefix string, except ...string) string {
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && !slices.Contains(except, flag.Name) {
			names = append(names, prefix+flag.Name)
		}
	})
	return text.Alternatives(names)
}

// refuseTogether fails if both flags were given.
func refuseTogether(flags *pflag.FlagSet, a, b, reason string) error {
	if flags.Changed(a) && flags.Changed(b) {
		return errkind.Invalidf("--%s and --%s cannot be used together: %s", a, b, reason)
	}
	return nil
}

// printUsageHint follows the message of a wrong call.
func printUsageHint(cmd *cobra.Command) {
	if example, _, _ := strings.Cut(cmd.Example, "\n"); example != "" {
		fmt.Fprintln(os.Stderr, "For example:", strings.TrimSpace(example))
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
}
