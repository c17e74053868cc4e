"""Groups runs into packs and jobs, hands them to the workers, and records what comes back."""
