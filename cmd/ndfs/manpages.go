package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

func init() { register(newManPagesCommand) }

func newManPagesCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man-pages DIR",
		Short:  "Write a man page for each command, as `make install` does",
		Args:   takes("DIR"),
		Hidden: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			root := cmd.Root()
			prepareForMan(root)
			return doc.GenManTree(root, &doc.GenManHeader{Source: "ndfs " + root.Version, Manual: "ndfs manual"}, args[0])
		},
	}
}

// markdownEscapes keeps help as it is written, since cobra takes it for Markdown.
var markdownEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, "[", `\[`, "]", `\]`)

func prepareForMan(cmd *cobra.Command) {
	cmd.DisableAutoGenTag = true
	if cmd.Name() == "completion" {
		// Its pages would tell how to install what is installed along with them.
		cmd.Hidden = true
	}
	cmd.Short, cmd.Long = markdownEscapes.Replace(cmd.Short), markdownEscapes.Replace(cmd.Long)
	cmd.Example = strings.TrimPrefix(strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"), "\n")

	// Cobra would list each flag with its default value, where --help names its argument.
	cmd.InitDefaultHelpFlag()
	cmd.Long += "\n\n# OPTIONS\n"
	cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			cmd.Long += manOption(flag)
			flag.Hidden = true
		}
	})
	cmd.Use, cmd.DisableFlagsInUseLine = cmd.Use+" [flags]", true
	for _, child := range cmd.Commands() {
		prepareForMan(child)
	}
}

// manOption returns an entry of a Markdown definition list.
func manOption(flag *pflag.Flag) string {
	argument, usage := pflag.UnquoteUsage(flag)
	heading := "**--" + flag.Name + "**"
	if flag.Shorthand != "" {
		heading = "**-" + flag.Shorthand + "**, " + heading
	}
	if argument != "" {
		heading += " *" + argument + "*"
	}
	switch flag.DefValue {
	case "", "0", "false", "[]":
	default:
		usage += " (default: " + flag.DefValue + ")"
	}
	return "\n" + heading + "\n: " + markdownEscapes.Replace(usage) + "\n"
}
