module physics
    implicit none
contains
    subroutine relax(x)
        real(8), intent(inout) :: x
        real :: start, now
        integer :: i
        call cpu_time(start)
        now = start
        do while (now - start < 0.05)
            do i = 1, 100000
                x = sqrt(x + i)
            end do
            call cpu_time(now)
        end do
    end subroutine
end module

program solver
    use kymo
    use physics
    implicit none
    real(8) :: x = 1
    integer :: step
    do step = 1, 4
        call kymo_region_begin("time step")
        call relax(x)
        call kymo_region_end("time step")
        call kymo_counter("step", real(step, 8))
    end do
    print *, x > 0
end program
