package cli

import (
	"github.com/spf13/cobra"

	"github.com/portd/portd/internal/auth"
)

func keygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen",
		Short: "Print a certificate for the members of a cluster to share",
		Long: `Print a new certificate and its key, as one PEM. Give the same file to every member
as --cluster-cert. Whoever has it can join the cluster, so keep it secret.`,
		Example: "  (umask 077; portd keygen > cluster.pem)",
		Args:    cobra.NoArgs,
		RunE: work(func(command *cobra.Command, _ []string) error {
			certificate, err := auth.NewClusterCert()
			if err == nil {
				_, err = command.OutOrStdout().Write(certificate)
			}
			return err
		}),
	}
}
