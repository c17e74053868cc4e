"""Operations that a layer calls for one run, and that execute once for its whole pack."""
