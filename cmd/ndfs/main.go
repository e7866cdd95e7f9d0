// Command ndfs shows checkpoints as directories of tensors.
//
// Run under the name mount.ndfs, it is the helper that mount(8) calls.
package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"ndfs/internal/stores"
	"ndfs/internal/text"
)

// The exit statuses.
const (
	exitFailure   = 1
	exitWrongCall = 2
)

// version is set by the Makefile.
var version string

// commands holds each command's constructor. A command's file adds its own.
var commands []func() *cobra.Command

func register(newCommand func() *cobra.Command) { commands = append(commands, newCommand) }

func main() {
	root := newRootCommand()
	if filepath.Base(os.Args[0]) == mountHelperName {
		root = newMountHelperCommand()
	}
	os.Exit(run(root))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ndfs",
		Short: "Show checkpoints as directories of tensors",
		Long: "ndfs shows a checkpoint as a directory of tensors. It reads from\n" + storeTitles() + `.

A PATH is the same with or without a mount. It is a local path or a URL, and may go
on into a container. A URL has one of these forms:

` + storeURLs(),
		Example: `  ndfs mount ./checkpoints /mnt/m
  ndfs ls s3://models/vision/resnet-0000.params
  ndfs cat resnet-0000.params/arg:conv0_weight@0.txt`,
		Version:                    versionString(),
		SuggestionsMinimumDistance: 2,
	}
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	checkShellName(root)
	return root
}

// storeTitles returns text such as "local disk, S3 or HDFS".
func storeTitles() string {
	return text.Alternatives(stores.Each(func(k stores.Kind) string { return k.Title }))
}

// storeURLs returns the form of a URL for each kind of store, a line each.
func storeURLs() string {
	return strings.Join(stores.Each(func(k stores.Kind) string { return "  " + k.Syntax }), "\n")
}

func versionString() string {
	if build, ok := debug.ReadBuildInfo(); version == "" && ok {
		return build.Main.Version
	}
	return version
}

// run returns the exit status. An error from before the command has started, such
// as an unknown flag, is a wrong call.
func run(root *cobra.Command) int {
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 100 "))
	started := false
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(explainFlagError)
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		if started = true; cmd.Name() == "help" {
			return checkCommandName(root, args)
		}
		return nil
	}
	cmd, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	if !started {
		err = cmp.Or(checkCommandName(root, os.Args[1:]), err)
	}
	if !errors.Is(err, errReported) {
		report(err)
	}
	if own, ok := errors.AsType[exitStatus](err); ok && !isWrongCall(err) {
		return own.status
	}
	if started && !isWrongCall(err) {
		return exitFailure
	}
	printUsageHint(cmd)
	return exitWrongCall
}

// isWrongCall reports whether an error is in how ndfs was called.
func isWrongCall(err error) bool { return errors.Is(err, fs.ErrInvalid) }

// errReported fails a command that has already printed its errors.
var errReported = errors.New("failed")

// exitStatus is a failure that ends the command with a status other than exitFailure.
type exitStatus struct {
	error
	status int
}

func (e exitStatus) Unwrap() error { return e.error }

// forEach reports a failure and goes on, as cat does, and then fails at the end.
func forEach[T any](items []T, work func(T) error) (outcome error) {
	for _, item := range items {
		if err := work(item); isWrongCall(err) {
			return err
		} else if err != nil {
			if outcome = errReported; !errors.Is(err, errReported) {
				report(err)
			}
		}
	}
	return outcome
}

// interruptible returns a context that a signal ends, for a command that must clean
// up. A second signal ends the process at once.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
