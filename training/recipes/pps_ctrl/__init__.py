"""PPS-Ctrl on diffusers: stage 1 parts the domains by prompt, and stage 2 trains the ControlNet."""
