"""Tables for one layer, the model, the advice and the replication. Nothing here touches a host."""
