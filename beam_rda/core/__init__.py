"""The batch, the bot shapes, the barrier, rejects, storage and publishing."""
