# The paper's protocol: each recording is a probe against all others, including those of its own session.
name: leave_one_out
