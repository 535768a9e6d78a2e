"""Speed and regret, measured beside independent references."""
