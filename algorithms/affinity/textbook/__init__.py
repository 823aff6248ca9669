"""Lu & Cao's algorithms as they describe them: the baselines that their claims are judged on."""
